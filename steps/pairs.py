"""Closeness of word pairs, beside their spelling score and the closeness of random tokens."""

import math
from typing import Any

import numpy as np

from innerproduct.probe.closeness import random_pair_cosines, unit, vectors_of
from innerproduct.probe.model import Model
from innerproduct.step import Result

from .exact import spelling_score


def measure(model: Model, pairs: list[list[str]]) -> Result:
    words = {text: model.tokens.word(text, "pairs") for pair in pairs for text in pair}
    rows: list[dict[str, Any]] = []
    for a, b in pairs:
        first, second = unit(vectors_of(model, [words[a], words[b]]))  # each [width], of length 1
        scores = {"closeness": float(first @ second), "spelling": spelling_score(a.strip(), b.strip())}
        rows.append({"a": a, "b": b, **scores, "a_pieces": words[a].pieces, "b_pieces": words[b].pieces})

    random = random_pair_cosines(model, 4000)
    baseline = {
        "pairs": len(random),
        "mean": random.mean(),
        "std": random.std(),
        "std_if_isotropic": 1 / math.sqrt(model.table.shape[1]),
        "density": np.histogram(random.clamp(-1, 1), bins=100, range=(-1, 1))[0] / max(len(random), 1) * 50,
    }
    # How spelling and closeness order the pairs: alike, or against each other.
    orders = [(p["spelling"] - q["spelling"]) * (p["closeness"] - q["closeness"]) for p in rows for q in rows]
    numbers = {
        "pairs": rows,
        "baseline": baseline,
        "orders_agreeing": sum(order > 0 for order in orders) // 2,
        "orders_opposed": sum(order < 0 for order in orders) // 2,
        "undefined": sum(math.isnan(row["closeness"]) for row in rows),
        "split_words": [word.pieces for word in words.values() if len(word.pieces) > 1],
        "unknown": [text for text, word in words.items() if word.unknown],
    }
    return Result(numbers, {"pairs": rows})
