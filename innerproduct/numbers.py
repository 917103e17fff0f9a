"""Read numbers.json, and look a number up by its name."""

from innerproduct.results.numbers import (
    NoResult,
    NoSuchItem,
    Numbers,
    failures,
    leaves,
    look_up,
    parse_numbers,
    split_path,
)

__all__ = ["NoResult", "NoSuchItem", "Numbers", "failures", "leaves", "look_up", "parse_numbers", "split_path"]
