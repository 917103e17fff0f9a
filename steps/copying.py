"""Random tokens, and then the same again. Only by copying can a model do better the second time."""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor

from innerproduct.model import Model, Site
from innerproduct.step import DoesNotApply, Result

ROWS, LENGTH, LOWEST_ID, HIGHEST_ID = 2, 100, 100, 20000
STRONG = 0.5  # of a head's attention
CLEAR = 2  # standard errors, within which a difference is no finding


def measure(model: Model) -> Result:
    length = min(LENGTH, (model.tokens.context or 2 * LENGTH) // 2)
    if length < 4:
        raise DoesNotApply("this model's context is too short to hold a run of tokens twice")
    high = min(HIGHEST_ID, int(model.tokens.in_use.nonzero().max()) + 1)
    low = LOWEST_ID if high > 2 * LOWEST_ID else 0
    ids = torch.randint(low, high, (ROWS, length), generator=torch.Generator().manual_seed(0)).repeat(1, 2)

    # To the token after this one's earlier copy, to the token before this one, and to the earlier copy itself.
    back = {"induction": length - 1, "previous": 1, "duplicate": length}
    blocks: list[dict[str, Any]] = []

    def read(block: int, pattern: Tensor) -> None:  # [batch, head, query, key]
        means = {kind: pattern.diagonal(-places, 2, 3).float().mean((0, 2)).tolist() for kind, places in back.items()}
        blocks.append({"block": block, **means})

    hooks: dict[Site, Any] = {("pattern", block): partial(read, block) for block in model.sites.blocks("pattern")}
    losses = model.losses(ids, hooks).cpu().double()
    if not losses.isfinite().all():
        raise DoesNotApply("some scores are not finite")
    first, second = losses[:, : length - 1], losses[:, length:]  # without the seam, where nothing can be copied

    heads = [
        {"block": row["block"], "head": head, **{kind: row[kind][head] for kind in back}}
        for row in blocks
        for head in range(len(row["induction"]))
    ]
    best = {kind: max(heads, key=lambda head: head[kind]) for kind in back} if heads else {}
    gains = (first - second).flatten()
    numbers = {
        "first_loss": first.mean(),
        "second_loss": second.mean(),
        "gain": gains.mean(),
        "gain_error": gains.std() / math.sqrt(len(gains)),
        "length": length,
        "ids_from": low,
        "ids_below": high,
        "losses": losses.mean(0),
        "blocks": blocks,
        "unread_blocks": [b for b in model.any_anatomy().attending_blocks if ("pattern", b) not in model.sites],
        "best": best,
        "best_induction": best["induction"]["induction"] if best else None,
        "induction_heads": sum(head["induction"] > STRONG for head in heads),
    }
    numbers["findings"] = findings(numbers)
    by_position = [{"position": at, "loss": loss} for at, loss in enumerate(losses.mean(0).tolist(), start=1)]
    return Result(numbers, {"heads": heads, "losses": by_position})


def findings(numbers: dict[str, Any]) -> dict[str, bool]:
    better, best = bool(numbers["gain"] > CLEAR * numbers["gain_error"]), numbers["best"]
    copies = better and bool(numbers["second_loss"] < numbers["first_loss"] / 2)
    return {
        "copies": copies,
        "copies_a_little": better and not copies,
        "no_gain": not better,
        "induction": numbers["induction_heads"] > 0,
        "no_induction": bool(best) and not numbers["induction_heads"],
        "previous": bool(best) and best["previous"]["previous"] > STRONG,
        "no_attention": not best and not numbers["unread_blocks"],
        "unread": bool(numbers["unread_blocks"]),
    }
