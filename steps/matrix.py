"""A matrix times a vector is one dot product for each row."""

from innerproduct.step import Result

from ._loops import apply


def measure() -> Result:
    rows, x = [[-3, 2, 0], [0, 0, 5], [3, -2, 0]], [2, -1, 0]
    scores = apply(rows, x)
    table = [{"row": row, "score": score} for row, score in zip(rows, scores, strict=True)]
    return Result({"rows": rows, "x": x, "scores": scores, "best": scores.index(max(scores))}, {"scores": table})
