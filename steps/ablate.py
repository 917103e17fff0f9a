"""Switch heads off, by zeroing their `z` at every position: what happens to the lead, and to the loss on a text?"""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor

from innerproduct.model import Example, Model, Site
from innerproduct.step import DoesNotApply, Result, UserError

from ._examples import text_ids

BATCH_TOKENS = 512
Head = tuple[int, int]  # a block, and a head in it


def measure(
    model: Model, prompt: str, target: str, text: str, rival: str | None = None, heads: list[str] | None = None
) -> Result:
    example = model.tokens.example(prompt, target, rival)
    shares, (ids, cut) = model.split(example), text_ids(model, text)
    if heads == []:
        raise DoesNotApply("inputs.heads is empty")
    if "z" not in model.sites:
        raise DoesNotApply("this model has no heads that reach its stream through an output matrix of their own")
    largest = [(head["block"], head["head"]) for head in shares.largest_heads(3)]
    chosen = list(dict.fromkeys(read_head(model, typed) for typed in heads)) if heads else largest

    trials = [[], *([head] for head in chosen), chosen]  # the heads that are off in each
    size = max(BATCH_TOKENS // max(len(ids), len(example.prompt)), 1)
    whole, *others = (
        result
        for start in range(0, len(trials), size)
        for result in without(model, trials[start : start + size], example, ids)
    )
    if not math.isfinite(whole["loss"]):
        raise DoesNotApply("some scores are not finite")
    *alone, together = (after | {f"{name}_change": after[name] - whole[name] for name in after} for after in others)
    rows: list[dict[str, Any]] = [
        {"head": f"{block}.{head}", "share": shares.heads[block][head], **after}
        for (block, head), after in zip(chosen, alone, strict=True)
    ]
    numbers = {**whole, "heads": rows, "together": together, "by_share": not heads, "text_cut": cut}
    numbers |= judged(rows, together, shares.bound, max(0.005, torch.finfo(model.dtype).eps * whole["loss"]))
    return Result(numbers, {"heads": [{"head": "none", **whole}, *rows, {"head": "all of these", **together}]})


def without(model: Model, trials: list[list[Head]], example: Example, text: list[int]) -> list[dict[str, float]]:
    """Each trial is one row of a batch."""

    def zeroed(block: int, z: Tensor) -> Tensor:  # [batch, position, head, head size]
        for row, off in enumerate(trials):
            z[row, :, [head for own, head in off if own == block]] = 0
        return z

    hooks: dict[Site, Any] = {("z", block): partial(zeroed, block) for off in trials for block, _ in off}
    leads, losses = model.leads([example] * len(trials), hooks), model.losses([text] * len(trials), hooks).mean(1)
    return [{"lead": lead, "loss": loss} for lead, loss in zip(leads, losses.tolist(), strict=True)]


def read_head(model: Model, typed: str) -> Head:
    block, head = map(int, typed.split("."))
    if head >= (count := model.sites.heads(block) if ("z", block) in model.sites else 0):
        blocks = ", ".join(map(str, model.sites.blocks("z")))
        has = f"block {block} has heads 0 to {count - 1}" if count else f"its blocks with heads are {blocks}"
        raise UserError(
            f"inputs.heads names {typed}, which this model lacks: {has}. "
            "Name another head, or leave `ablate` out of this model's `steps`."
        )
    return block, head


def judged(rows: list[dict[str, Any]], together: dict[str, float], bound: float, loss_bound: float) -> dict[str, Any]:
    """A change counts once it is past rounding, and large enough to show in two decimal places."""
    least = max(bound, 0.005)
    furthest = max(rows, key=lambda row: abs(row["share"] + row["lead_change"]))
    apart = sum(row["lead_change"] for row in rows)
    raising = [row["head"] for row in rows if row["lead_change"] > least]
    lowering = [row["head"] for row in rows if row["loss_change"] < -loss_bound]
    unlike = abs(furthest["share"] + furthest["lead_change"]) > max(least, abs(furthest["share"]) / 10)
    interact = abs(together["lead_change"] - apart) > max(least * len(rows), abs(apart) / 10)
    findings = {"unlike_share": unlike, "like_share": not unlike, "interact": interact}
    findings |= {"lead_rises": bool(raising), "loss_falls": bool(lowering)}
    return {"furthest": furthest, "apart": apart, "raising": raising, "lowering": lowering, "findings": findings}
