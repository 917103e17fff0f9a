"""Lists of different lengths: one way of looping stops, and the other says nothing."""

from innerproduct.step import Result

from ._loops import dot


def measure() -> Result:
    a, b = [2, 0, 1], [3, 5]
    try:
        by_index = str(dot(a, b))
    except IndexError as error:
        by_index = type(error).__name__

    pairs = list(zip(a, b))  # noqa: B905 (the silence is the point)
    by_zip = sum(x * y for x, y in pairs)
    table = [{"loop": "by index", "result": by_index}, {"loop": "by zip", "result": by_zip}]
    return Result({"a": a, "b": b, "by_index": by_index, "zip_pairs": pairs, "by_zip": by_zip}, {"loops": table})
