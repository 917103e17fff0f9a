"""A norm keeps a vector's direction, and gives it a standard size."""

import math

from innerproduct.step import Result

from .loop import dot


def normalise(x: list[float], tiny: float = 1e-6) -> list[float]:
    size = math.sqrt(dot(x, x) / len(x) + tiny)  # tiny guards against dividing by 0
    return [number / size for number in x]


def measure() -> Result:
    vectors: list[list[float]] = [[3, 4], [300, 400]]
    cases = [{"x": x, "normalised": normalise(x)} for x in vectors]
    return Result({"cases": cases}, {"normalised": cases})
