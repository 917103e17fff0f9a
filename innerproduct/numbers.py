"""Read numbers.json, and look a number up by its name."""

from innerproduct.results.numbers import NoResult, NoSuchItem, failures, leaves, look_up, parse_numbers, split_path
from innerproduct.results.stored import ModelResults, Numbers
from innerproduct.results.stored_series import SeriesSummary

__all__ = [
    "ModelResults",
    "NoResult",
    "NoSuchItem",
    "Numbers",
    "SeriesSummary",
    "failures",
    "leaves",
    "look_up",
    "parse_numbers",
    "split_path",
]
