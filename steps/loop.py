"""The dot product as a loop: multiply place by place, and keep a running total."""

from innerproduct.step import Result

from ._loops import dot


def measure() -> Result:
    a, b = [2, 0, 1], [3, 5, 4]
    products = [a[i] * b[i] for i in range(len(a))]
    totals = [dot(a[:end], b[:end]) for end in range(1, len(a) + 1)]
    table = [{"a": a[i], "b": b[i], "product": products[i], "total": totals[i]} for i in range(len(a))]
    return Result({"a": a, "b": b, "products": products, "totals": totals, "result": dot(a, b)}, {"loop": table})
