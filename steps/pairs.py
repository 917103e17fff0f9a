"""Closeness of word pairs, beside their spelling score and the closeness of random tokens."""

import math
from typing import Any

import numpy as np

from innerproduct.probe.closeness import random_pair_cosines, unit, vectors_of
from innerproduct.probe.model import Model
from innerproduct.step import Result

from .exact import spelling_score


def measure(model: Model, pairs: list[list[str]]) -> Result:
    rows: list[dict[str, Any]] = []
    for a, b in pairs:
        words = [model.tokens.word(text, "pairs") for text in (a, b)]
        first, second = unit(vectors_of(model, words))  # each [width], of length 1
        closeness = float(first @ second)
        pieces = {"a_pieces": words[0].pieces, "b_pieces": words[1].pieces}
        rows.append(
            {"a": a, "b": b, "closeness": closeness, "spelling": spelling_score(a.strip(), b.strip()), **pieces}
        )

    random = random_pair_cosines(model, 4000)
    baseline = {
        "pairs": len(random),
        "mean": random.mean(),
        "std": random.std(),
        "std_if_isotropic": 1 / math.sqrt(model.table.shape[1]),
        "density": np.histogram(random.clamp(-1, 1), bins=100, range=(-1, 1))[0] / max(len(random), 1) * 50,
    }
    split = list(
        dict.fromkeys(tuple(row[side]) for row in rows for side in ("a_pieces", "b_pieces") if len(row[side]) > 1)
    )
    # How spelling and closeness order the pairs: alike, or against each other.
    orders = [(p["spelling"] - q["spelling"]) * (p["closeness"] - q["closeness"]) for p in rows for q in rows]
    agreeing, opposed = sum(order > 0 for order in orders) // 2, sum(order < 0 for order in orders) // 2
    numbers = {
        "pairs": rows,
        "split_words": split,
        "baseline": baseline,
        "orders_agreeing": agreeing,
        "orders_opposed": opposed,
    }
    return Result(numbers, {"pairs": rows})
