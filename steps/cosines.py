"""Random directions are nearly at right angles, and the more so the more dimensions there are."""

import math

import numpy as np

from innerproduct.step import Result

PAIRS = 300


def measure() -> Result:
    random = np.random.RandomState(0)  # its stream is frozen, so later NumPy releases give the same numbers
    cases = []
    for d in (2, 16, 128, 4096):
        a, b = random.standard_normal((2, PAIRS, d))
        cosines = (a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)
        expected = 1 / math.sqrt(d)
        kurtosis = 3 * d / (d + 2)  # of a cosine between random directions
        error = expected * math.sqrt((kurtosis - 1) / (4 * PAIRS))  # how far one sample's spread tends to be off
        spread = {"std": cosines.std(ddof=1), "expected": expected, "standard_error": error}
        cases.append({"d": d, "mean": cosines.mean(), **spread, "cosines": cosines})
    table = [{key: value for key, value in case.items() if key != "cosines"} for case in cases]
    return Result({"pairs": PAIRS, "cases": cases}, {"spread": table})
