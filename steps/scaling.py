"""Why attention divides by √d: without it, softmax gives nearly everything to one key."""

import math

import numpy as np

from innerproduct.step import Result

QUERIES, KEYS = 500, 16


def softmax(scores: np.ndarray) -> np.ndarray:
    raised = np.exp(scores - scores.max(-1, keepdims=True))
    return raised / raised.sum(-1, keepdims=True)


def measure() -> Result:
    random = np.random.RandomState(0)
    cases = []
    for d in (2, 16, 128):
        q, k = random.standard_normal((QUERIES, 1, d)), random.standard_normal((QUERIES, KEYS, d))
        scores = (q * k).sum(-1)  # [queries, keys]
        # Each query's weights from largest to smallest, averaged over the queries.
        raw, scaled = (np.sort(softmax(row))[:, ::-1].mean(0) for row in (scores, scores / math.sqrt(d)))
        spread = {"d": d, "std": scores.std(), "expected": math.sqrt(d)}
        cases.append({**spread, "top_raw": raw[0], "top_scaled": scaled[0], "raw": raw, "scaled": scaled})
    return Result({"queries": QUERIES, "keys": KEYS, "cases": cases}, {"scaling": cases})
