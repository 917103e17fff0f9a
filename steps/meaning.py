"""What a dot product means: places vote for or against, and the sum is the result."""

from innerproduct.step import Result

from .loop import dot


def measure() -> Result:
    x = [2, -1, 0]
    cases = [
        {"other": other, "products": [x[i] * other[i] for i in range(len(x))], "sum": dot(x, other)}
        for other in ([3, -2, 0], [-3, 2, 0], [0, 0, 5])
    ]
    return Result({"x": x, "cases": cases}, {"votes": cases})
