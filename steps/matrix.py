"""A matrix times a vector is one dot product for each row."""

from collections.abc import Sequence

from innerproduct.step import Result

from ._loops import dot


def apply(rows: Sequence[Sequence[float]], x: Sequence[float]) -> list[float]:
    return [dot(row, x) for row in rows]


def measure() -> Result:
    rows, x = [[-3, 2, 0], [0, 0, 5], [3, -2, 0]], [2, -1, 0]
    scores = apply(rows, x)
    table = [{"row": row, "score": score} for row, score in zip(rows, scores, strict=True)]
    return Result({"rows": rows, "x": x, "scores": scores, "best": scores.index(max(scores))}, {"scores": table})
