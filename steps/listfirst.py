"""A list on the right of a grid meets its rows. A list on the left meets its columns."""

from collections.abc import Sequence

from innerproduct.step import Result

from ._loops import GRID, apply, transpose


def list_first(x: Sequence[float], grid: Sequence[Sequence[float]]) -> list[float]:
    return [sum(x[i] * grid[i][column] for i in range(len(x))) for column in range(len(grid[0]))]


def measure() -> Result:
    x, short = [1, 0, 1], [1, 1]
    cases = [
        {"expression": "W @ x", "x": x, "result": apply(GRID, x)},
        {"expression": "x @ W", "x": short, "result": list_first(short, GRID)},
        {"expression": "x @ W.T", "x": x, "result": list_first(x, transpose(GRID))},
    ]
    return Result({"grid": GRID, "cases": cases}, {"cases": cases})
