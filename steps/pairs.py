"""Closeness of word pairs, beside their spelling score, and where one word stands among the other's neighbours."""

import math
from typing import Any

import numpy as np

from innerproduct.model import Model
from innerproduct.step import Result

from ._closeness import near_limit, places, random_pair_cosines, unit, vectors_of
from ._loops import spelling_score

KEY_NUMBERS = [
    "pairs[a][b].closeness",
    "pairs[a][b].spelling",
    "baseline.pairs",
    "baseline.mean",
    "baseline.std",
    "baseline.std_if_isotropic",
    "orders_agreeing",
    "orders_opposed",
    "undefined",
]


def measure(model: Model, pairs: list[list[str]]) -> Result:
    words = {text: model.tokens.word(text, "pairs") for pair in pairs for text in pair}
    rows: list[dict[str, Any]] = []
    limit = near_limit(model)
    for (a, b), place in zip(pairs, places(model, [(words[a], words[b]) for a, b in pairs]), strict=True):
        first, second = unit(vectors_of(model, [words[a], words[b]]))  # each [width], of length 1
        scores = {"closeness": float(first @ second), "spelling": spelling_score(a.strip(), b.strip())}
        pieces = {"a_pieces": words[a].pieces, "b_pieces": words[b].pieces}
        rows.append({"a": a, "b": b, **scores, **pieces, "place": place, "near": place and place <= limit})

    random = random_pair_cosines(model, 4000)
    baseline: dict[str, Any] = {
        "pairs": len(random),
        "mean": random.mean(),
        "std": random.std(),
        "std_if_isotropic": 1 / math.sqrt(model.table.shape[1]),
        "density": np.histogram(random.clamp(-1, 1), bins=100, range=(-1, 1))[0] / max(len(random), 1) * 50,
    }
    baseline |= lean(baseline)
    # How spelling and closeness order the pairs: alike, or against each other.
    orders = [(p["spelling"] - q["spelling"]) * (p["closeness"] - q["closeness"]) for p in rows for q in rows]
    numbers: dict[str, Any] = {
        "pairs": rows,
        "baseline": baseline,
        "orders_agreeing": sum(order > 0 for order in orders) // 2,
        "orders_opposed": sum(order < 0 for order in orders) // 2,
        "near_limit": limit,
        "counterexample": counterexample(rows),
        "undefined": sum(math.isnan(row["closeness"]) for row in rows),
        "split_words": [word.pieces for word in words.values() if len(word.pieces) > 1],
        "unknown": [text for text, word in words.items() if word.unknown],
    }
    by_closeness, by_rank = numbers["counterexample"], counterexample(rows, closer_too=False)
    numbers["counterexample_by_rank"] = by_rank
    numbers["findings"] = {
        "disagree": by_closeness is not None,
        "disagree_by_rank": by_closeness is None and by_rank is not None,
        "no_counterexample": by_rank is None and any(row["place"] for row in rows),
        "undefined": numbers["undefined"] > 0,
        "split_words": bool(numbers["split_words"]),
    }
    return Result(numbers, {"pairs": rows})


def lean(baseline: dict[str, Any]) -> dict[str, Any]:
    """How random tokens differ from random directions."""
    spread, drawn = baseline["std_if_isotropic"], not math.isnan(baseline["std"])
    flags = {"leans": bool(baseline["mean"] > spread), "wider": bool(baseline["std"] > 1.25 * spread)}
    return flags | {"findings": {"drawn": drawn, "too_few_rows": not drawn, **flags}}


def counterexample(rows: list[dict[str, Any]], closer_too: bool = True) -> dict[str, list[str]] | None:
    """A near pair that is spelt less alike than one that is not near. It need not be the closer of the two."""
    near, far = ([row for row in rows if row["near"] is wanted] for wanted in (True, False))
    opposed = [(p, q) for p in near for q in far if p["spelling"] < q["spelling"]]
    opposed = [(p, q) for p, q in opposed if p["closeness"] > q["closeness"] or not closer_too]
    best = max(opposed, key=lambda two: two[1]["spelling"] - two[0]["spelling"], default=None)
    return {"near": [best[0]["a"], best[0]["b"]], "far": [best[1]["a"], best[1]["b"]]} if best else None
