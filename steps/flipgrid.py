"""The transpose: rows become columns."""

from collections.abc import Sequence

from innerproduct.step import Result

GRID = [[1, 2, 3], [4, 5, 6]]


def transpose(grid: Sequence[Sequence[float]]) -> list[list[float]]:
    return [[row[column] for row in grid] for column in range(len(grid[0]))]


def measure() -> Result:
    numbers = {"grid": GRID, "transposed": transpose(GRID)}
    return Result(numbers, {"grids": [{"name": name, "rows": rows} for name, rows in numbers.items()]})
