"""A projection: each row asks the input one question, and the answers are a new vector."""

from innerproduct.step import Result

from ._loops import ROWS, apply


def measure() -> Result:
    x = [4, 1, 3]
    answers = apply(ROWS, x)
    table = [{"row": row, "answer": answer} for row, answer in zip(ROWS, answers, strict=True)]
    return Result({"rows": ROWS, "x": x, "answers": answers}, {"answers": table})
