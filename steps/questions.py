"""A projection: each row asks the input one question, and the answers are a new vector."""

from innerproduct.step import Result

from .matrix import apply

ROWS = [[1, 1, 1], [1, 0, -1]]  # "what is the total?" and "how much larger is the first than the last?"


def measure() -> Result:
    x = [4, 1, 3]
    answers = apply(ROWS, x)
    table = [{"row": row, "answer": answer} for row, answer in zip(ROWS, answers, strict=True)]
    return Result({"rows": ROWS, "x": x, "answers": answers}, {"answers": table})
