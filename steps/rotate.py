"""Attention cannot tell the order of its tokens, until each query and key is turned by its position."""

import math

from innerproduct.step import Result

from .attend import KEYS, QUERY, VALUES, attend
from .loop import dot

RATE = 0.5  # radians for each position


def turn(pair: list[float], angle: float) -> list[float]:
    a, b = pair
    cos, sin = math.cos(angle), math.sin(angle)
    return [a * cos - b * sin, a * sin + b * cos]


def measure() -> Result:
    arrow: list[float] = [1, 0]
    cases = [
        {"query_at": q, "key_at": k, "product": dot(turn(arrow, q * RATE), turn(arrow, k * RATE))}
        for q, k in ((3, 2), (13, 12), (3, 0))
    ]
    outputs = {"in_order": attend(QUERY, KEYS, VALUES), "reversed": attend(QUERY, KEYS[::-1], VALUES[::-1])}
    return Result({**outputs, "arrow": arrow, "rate": RATE, "cases": cases}, {"products": cases})
