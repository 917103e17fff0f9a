"""y = Wx two ways: a dot product for each row, or a weighted sum of the columns."""

import math

from innerproduct.step import Result

from ._loops import W, X, apply


def measure() -> Result:
    rows = [W, [-0.2, 0.6, 0.1, -0.5, 0.4], [0.8, 0.3, -0.6, 0.1, 0.2], [0.1, -0.7, 0.4, 0.9, 0.5]]
    by_rows = apply(rows, X)

    by_columns, flops = [0.0] * len(rows), 0
    for column in range(len(X)):
        for out in range(len(rows)):
            by_columns[out] += X[column] * rows[out][column]
            flops += 2  # one multiplication and one addition

    equal = all(map(math.isclose, by_rows, by_columns))
    numbers = {"x": X, "rows": rows, "by_rows": by_rows, "by_columns": by_columns, "equal": equal, "flops": flops}
    table = [{"row": row, "by_rows": a, "by_columns": b} for row, a, b in zip(rows, by_rows, by_columns, strict=True)]
    return Result(numbers, {"outputs": table})
