"""A batch: two inputs through one matrix together, and each alone."""

import numpy as np

from innerproduct.step import Result

from ._loops import ROWS, apply


def measure() -> Result:
    inputs = [[4, 1, 3], [0, 2, 5]]
    together = (np.array(inputs) @ np.array(ROWS).T).tolist()
    alone = [apply(ROWS, x) for x in inputs]
    table = [{"x": x, "together": a, "alone": b} for x, a, b in zip(inputs, together, alone, strict=True)]
    return Result(
        {"inputs": inputs, "together": together, "alone": alone, "equal": together == alone}, {"batch": table}
    )
