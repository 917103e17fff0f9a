"""Run one step, and turn what it gives into a cache entry."""

import math
from collections.abc import Mapping
from typing import Any

import pandas as pd

from innerproduct.engine.catalog import import_step
from innerproduct.errors import DoesNotApply
from innerproduct.step import Result
from innerproduct.tables import to_csv


def run_step(step: str, arguments: dict[str, Any]) -> dict[str, Any]:
    try:
        return entry_of(import_step(step).measure(**arguments))
    except DoesNotApply as reason:
        return {"skipped": str(reason)}


def entry_of(result: Result) -> dict[str, Any]:
    if not isinstance(result, Result) or not isinstance(result.numbers, Mapping):
        raise TypeError("measure must return innerproduct.step.Result, with a dict of numbers")
    if reserved := result.numbers.keys() & {"skipped", "failed"}:
        raise ValueError(f"a step's numbers cannot hold the key {reserved.pop()!r}, which marks a step with no result")
    tables = {name: to_csv(plain(rows)) for name, rows in result.tables.items()}
    return {"numbers": plain(result.numbers), "tables": tables}


def plain(value: Any) -> Any:
    """As JSON can hold it. NaN and infinity become null."""
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, pd.DataFrame):
        return plain(value.to_dict("records"))
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    raise TypeError(f"a step's results can hold numbers, text, lists, dicts and tensors, not {type(value).__name__}")
