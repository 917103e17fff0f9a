"""Checks of a model's arithmetic against float64, for steps. docs/api.md describes them."""

from innerproduct.probe.tokens import best_first
from innerproduct.probe.tolerance import (
    DIFFERENT,
    IDENTICAL,
    NOT_FINITE,
    ROUNDING,
    Agreement,
    check_product,
    exact_product,
    judge,
    worst,
)

__all__ = [
    "DIFFERENT",
    "IDENTICAL",
    "NOT_FINITE",
    "ROUNDING",
    "Agreement",
    "best_first",
    "check_product",
    "exact_product",
    "judge",
    "worst",
]
