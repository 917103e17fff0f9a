"""Run one step, and turn what it gives into a cache entry."""

from collections.abc import Mapping
from typing import Any

from innerproduct.base.errors import DoesNotApply
from innerproduct.config.steps import import_step
from innerproduct.results.outcome import Outcome
from innerproduct.step import Result


def run_step(step: str, arguments: dict[str, Any]) -> Outcome:
    try:
        result = import_step(step).measure(**arguments)
    except DoesNotApply as reason:
        return Outcome(skipped=str(reason))
    if not isinstance(result, Result) or not isinstance(result.numbers, Mapping):
        raise TypeError("measure must return innerproduct.step.Result, with a dict of numbers")
    return Outcome.of(result.numbers, result.tables)
