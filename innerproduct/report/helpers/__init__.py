"""The values and functions that templates are given. docs/templates.md describes each."""

from innerproduct.report.helpers.blocks import Helpers
from innerproduct.report.helpers.selectors import Run

__all__ = ["Helpers", "Run"]
