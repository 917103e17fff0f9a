"""Every token's score from one matrix product, and the best five."""

import math
from typing import Any

import torch

from innerproduct.linalg import best_first
from innerproduct.model import Model, ReadOut
from innerproduct.step import Result

KEY_NUMBERS = [
    "scores",
    "top[token].score",
    "top[token].probability",
    "target.place",
    "target.score",
    "target.probability",
]

ROUGH = 0.005  # a step this large in a score moves a chance by half a percent of itself
MARGINS = {"target.tied_with": "rounding", "target.ahead": "rank", "target.place": "rank"}


def measure(model: Model, prompt: str, target: str, *, rival: str | None = None) -> Result:
    example = model.tokens.example(prompt, target, rival)
    word, out = example.target, model.read_out(example.prompt)

    products = out.h @ out.table.T  # [width] @ [width, vocabulary]
    scores = out.scores.float()
    top, score = model.tokens.top(scores), scores[word.id]
    # Equal scores are placed by id.
    ahead = (scores > score).sum()
    place = 1 + ahead + (scores[: word.id] == score).sum()

    same_table = out.table.data_ptr() == model.table.data_ptr() or torch.equal(out.table, model.table)
    best = abs(top[0]["score"]) if top else 0
    numbers: dict[str, Any] = {
        "scores": len(scores),
        **out.check(products).numbers(),
        "tied": same_table,
        "tied_in_config": bool(getattr(model.module.config, "tie_word_embeddings", False)),
        "top": top,
        "target": {
            "token": word.piece,
            "id": word.id,
            "place": place if top else None,
            "score": score,
            "probability": scores.softmax(0)[word.id],
            "ahead": ahead if top else None,
            "tied_with": (scores == score).sum() - 1 if top else None,
        },
        "angles": angles(model, out) if top else None,
        "top_has_ties": len({token["score"] for token in top}) < len(top),
        # The gap between one number and the next that the dtype can hold, at the top score.
        "score_spacing": torch.finfo(model.dtype).eps * 2 ** math.floor(math.log2(best)) if best else 0.0,
    }
    numbers["findings"] = findings(numbers)
    return Result(numbers, {"top": top})


def findings(numbers: dict[str, Any]) -> dict[str, bool]:
    target, tied, in_config = numbers["target"], numbers["tied"], numbers["tied_in_config"]
    ranked = bool(numbers["top"])
    return {
        "not_finite": not ranked,
        "loses": ranked and target["ahead"] > 0,
        "ties": ranked and target["ahead"] == 0 and target["tied_with"] > 0,
        "wins": ranked and target["ahead"] == 0 and target["tied_with"] == 0,
        "ties_by_id": numbers["top_has_ties"],
        "rough": numbers["score_spacing"] > ROUGH,
        "explained": numbers["equal"],
        "unexplained": numbers["verdict"] == "different",
        "partly_checked": ranked and numbers["verdict"] == "not finite",
        "tied": tied and in_config,
        "tied_against_config": tied and not in_config,
        "own_table": not tied and not in_config,
        "own_table_against_config": not tied and in_config,
    }


def angles(model: Model, out: ReadOut) -> dict[str, Any] | None:
    """The top token, and the token whose row is closest to h. A long row can win from a wider angle."""
    h, in_use = out.h.float(), model.tokens.in_use[: len(out.table)]
    parts = [(rows @ h, rows.norm(dim=1)) for rows in map(torch.Tensor.float, out.table.split(1024))]
    products, lengths = (torch.cat(some).cpu() for some in zip(*parts, strict=True))
    cosines = products / lengths / float(h.norm())
    [closest] = best_first(cosines[: len(in_use)].where(in_use, torch.nan), 1)
    tied = (out.scores == out.scores.max()).nonzero()[:, 0].cpu()
    winner = int(tied[best_first(cosines[tied], 1)[0]])
    if not cosines[[winner, closest]].isfinite().all():
        return None
    top, nearest = (
        {"token": model.tokens.text(i), "length": lengths[i], "closeness": cosines[i], "product": products[i]}
        for i in (winner, closest)
    )
    same = bool(cosines[winner] >= cosines[closest])
    numbers = {"h_length": h.norm(), "winner": top, "closest": nearest, "same": same}
    return numbers | {"findings": {"same": same, "other": not same}}
