"""A square matrix and its transpose both fit the same input, and give different answers."""

from innerproduct.step import Result

from .flipgrid import transpose
from .matrix import apply


def measure() -> Result:
    grid, x = [[1, 2], [0, 1]], [3, 4]
    stored, flipped = apply(grid, x), apply(transpose(grid), x)
    table = [{"matrix": grid, "answer": stored}, {"matrix": transpose(grid), "answer": flipped}]
    return Result({"grid": grid, "x": x, "stored": stored, "flipped": flipped}, {"answers": table})
