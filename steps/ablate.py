"""Switch heads off, by zeroing their `z` at every position: what happens to the lead, and to the loss on a text?"""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor

from innerproduct.model import Model, Site
from innerproduct.step import DoesNotApply, Result, UserError

from ._examples import text_ids

KEY_NUMBERS = ["lead", "loss", "together.lead", "together.loss"]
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

    def without(off: list[Head]) -> dict[str, float]:
        hooks: dict[Site, Any] = {("z", block): partial(zeroed, [h for b, h in off if b == block]) for block, _ in off}
        return {"lead": model.lead(example, hooks), "loss": float(model.losses(ids, hooks).mean())}

    def effect(after: dict[str, float]) -> dict[str, float]:
        return after | {f"{name}_change": after[name] - whole[name] for name in after}

    whole = without([])
    if not math.isfinite(whole["loss"]):
        raise DoesNotApply("some scores are not finite")
    rows = [
        {"head": f"{block}.{head}", "share": shares.heads[block][head], **effect(without([(block, head)]))}
        for block, head in chosen
    ]
    together = effect(without(chosen))
    numbers = {**whole, "heads": rows, "together": together, "by_share": not heads, "text_cut": cut}
    numbers |= judged(rows, together, shares.bound, max(0.005, torch.finfo(model.dtype).eps * whole["loss"]))
    return Result(numbers, {"heads": [{"head": "none", **whole}, *rows, {"head": "all of these", **together}]})


def zeroed(heads: list[int], z: Tensor) -> Tensor:
    z[:, :, heads] = 0  # [batch, position, head, head size]
    return z


def read_head(model: Model, typed: str) -> Head:
    block, head = map(int, typed.split("."))
    if head >= (count := model.sites.heads(block)):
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
