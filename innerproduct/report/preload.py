"""Imported before the report's worker is forked, so that the report does not wait for its templates to compile."""

import innerproduct.report.build  # noqa: F401
from innerproduct.report.environment import compile_ahead

compile_ahead()
