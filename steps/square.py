"""A square matrix and its transpose both fit the same input, and give different answers."""

import numpy as np

from innerproduct.step import Result

from ._loops import GRID, apply, transpose


def measure() -> Result:
    grid, x = [[1, 2], [0, 1]], [3, 4]
    stored, flipped = apply(grid, x), apply(transpose(grid), x)
    table = [{"matrix": grid, "answer": stored}, {"matrix": transpose(grid), "answer": flipped}]
    numbers = {"grid": grid, "x": x, "stored": stored, "flipped": flipped, "oblong": not_square()}
    return Result(numbers, {"answers": table})


def not_square() -> dict[str, object]:
    """The same mistake with 2 rows of 3, where it cannot hide."""
    grid, x = np.array(GRID), np.array([1, 0, 1])
    try:
        flipped = str(grid.T @ x)
    except ValueError as error:
        flipped = type(error).__name__
    return {"grid": grid, "x": x, "stored": grid @ x, "flipped": flipped}
