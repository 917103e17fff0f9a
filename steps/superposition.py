"""More features than dimensions: add a few random directions together, and try to read them back."""

import numpy as np

from innerproduct.step import Result

D, FEATURES, TRIALS = 128, 1024, 200


def measure() -> Result:
    random = np.random.RandomState(0)
    directions = random.standard_normal((FEATURES, D))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    overlaps = (directions @ directions.T)[np.triu_indices(FEATURES, 1)]

    cases = []
    for active in (1, 2, 4, 8, 16, 32, 64):
        found = 0
        for _ in range(TRIALS):
            chosen = random.choice(FEATURES, active, replace=False)
            readings = directions @ directions[chosen].sum(0)  # one dot product for each feature
            found += len(set(chosen) & set(readings.argsort()[-active:]))
        cases.append({"active": active, "recovered": found / (active * TRIALS)})

    interference = {"interference": overlaps.std(), "largest_overlap": np.abs(overlaps).max()}
    return Result({"d": D, "features": FEATURES, "trials": TRIALS, **interference, "cases": cases}, {"recovery": cases})
