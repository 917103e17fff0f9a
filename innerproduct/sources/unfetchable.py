"""Failures that an optional model may outlive."""

from innerproduct.base.errors import UserError


class Unfetchable(UserError):
    """A model cannot be had. An optional model goes without; any other stops the run."""


class HubDown(Unfetchable):
    """The Hub itself is out of reach, so there is no point in asking for the next model."""
