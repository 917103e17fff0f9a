"""Failures that an optional or a compared model may outlive."""

from innerproduct.base.errors import UserError


class Unfetchable(UserError):
    """A model cannot be had. An optional model goes without; any other stops the run."""


class HubDown(Unfetchable):
    """The Hub itself is out of reach, so there is no point in asking for the next model."""


class Damaged(UserError):
    """A checkpoint's files are not whole. For a compared model that is a finding; any other stops the run."""


class PartMissing(Damaged):
    def __init__(self, message: str, files: list[str] | None = None) -> None:
        super().__init__(message)
        self.files = files or []
