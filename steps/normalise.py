"""A norm keeps a vector's direction, and gives it a standard scale."""

from innerproduct.step import Result

from ._loops import normalise


def measure() -> Result:
    vectors: list[list[float]] = [[3, 4], [300, 400]]
    cases = [{"x": x, "normalised": normalise(x)} for x in vectors]
    return Result({"cases": cases}, {"normalised": cases})
