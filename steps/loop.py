"""The dot product as a loop: multiply place by place, and keep a running total."""

from collections.abc import Sequence

from innerproduct.step import Result


def dot(a: Sequence[float], b: Sequence[float]) -> float:
    total: float = 0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


def measure() -> Result:
    a, b = [2, 0, 1], [3, 5, 4]
    products = [a[i] * b[i] for i in range(len(a))]
    totals = [dot(a[:end], b[:end]) for end in range(1, len(a) + 1)]
    table = [{"a": a[i], "b": b[i], "product": products[i], "total": totals[i]} for i in range(len(a))]
    return Result({"a": a, "b": b, "products": products, "totals": totals, "result": dot(a, b)}, {"loop": table})
