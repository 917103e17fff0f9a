"""The transpose: rows become columns."""

from innerproduct.step import Result

from ._loops import GRID, transpose


def measure() -> Result:
    numbers = {"grid": GRID, "transposed": transpose(GRID)}
    return Result(numbers, {"grids": [{"name": name, "rows": rows} for name, rows in numbers.items()]})
