"""What a dot product means: places vote for or against, and the sum is the result."""

from typing import Any

from innerproduct.step import Result

from ._loops import dot


def measure() -> Result:
    x = [2, -1, 0]
    cases: list[dict[str, Any]] = [
        {"other": other, "products": [x[i] * other[i] for i in range(len(x))], "sum": dot(x, other)}
        for other in ([3, -2, 0], [-3, 2, 0], [0, 0, 5])
    ]
    for case in cases:
        case["reading"] = "agree" if case["sum"] > 0 else "oppose" if case["sum"] < 0 else "neither agree nor oppose"
    return Result({"x": x, "cases": cases}, {"votes": cases})
