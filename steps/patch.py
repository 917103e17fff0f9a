"""Activation patching: run the twin with one activation taken from the prompt's run, and see how much comes back."""

from contextlib import suppress
from typing import Any

from innerproduct.model import Example, Model
from innerproduct.step import DoesNotApply, Result, UserError, default_input

from ._restored import restored

DEFAULT_TWIN = "The capital of Spain is"
MARGINS = {"arrives.before": 0.002, "whole_stream": "rounding", "from_twin": "rounding", "rounding": "rounding"}
HALF, SLIGHT = 0.5, 0.02  # of the difference between the two leads


def measure(model: Model, prompt: str, target: str, rival: str | None = None, twin: str | None = None) -> Result:
    example = with_twin(model, prompt, target, rival, twin)
    numbers, tables = restored(model, [example])
    shares, twin_ids = model.split(example), example.twin or []
    for head in tables["heads"]:
        head["share"] = shares.heads[head["block"]][head["head"]]
    by_share = sorted(tables["heads"], key=lambda head: -abs(head["share"]))[:5]
    differing = [at for at, (ours, theirs) in enumerate(zip(example.prompt, twin_ids, strict=True)) if ours != theirs]
    numbers |= {
        "tokens": model.tokens.pieces(example.prompt),
        "twin_tokens": model.tokens.pieces(twin_ids),
        "differing": differing,
        "arrives": arrival(numbers["blocks"]),
        "shares": list(shares.heads.values()),
        "largest_shares": by_share,
    }
    numbers |= {"findings": findings(numbers), "by_head": about_heads(numbers)}
    return Result(numbers, tables)


def with_twin(model: Model, prompt: str, target: str, rival: str | None, twin: str | None) -> Example:
    example = model.tokens.example(prompt, target, rival, twin=twin)
    if twin is not None:
        return example
    if prompt.rstrip(" ") != default_input("prompt"):
        raise DoesNotApply(
            "this prompt has no twin, which is a prompt of as many tokens that should not give the target"
        )
    with suppress(UserError):
        return model.tokens.example(prompt, target, rival, twin=prompt.replace(default_input("prompt"), DEFAULT_TWIN))
    raise DoesNotApply("with this tokenizer, the default twin is not as long as the prompt")


def arrival(blocks: list[dict[str, Any]]) -> dict[str, Any] | None:
    """The block from which the last position alone restores over half, and keeps doing so."""
    last = [row["stream"][-1] for row in blocks]
    at = next((at for at in range(len(last)) if min(last[at:]) > HALF), None)
    return (
        None
        if at is None
        else {"block": blocks[at]["block"], "restored": last[at], "before": last[at - 1] if at else None}
    )


def findings(numbers: dict[str, Any]) -> dict[str, bool]:
    """Nothing is read from a sweep that failed its own checks."""
    sound, arrives = numbers["verdict"] != "different", numbers["arrives"]
    return {
        "checked": sound,
        "unsound": not sound,
        "twin_ahead": numbers["twin_lead"] > numbers["lead"],
        "arrives": sound and arrives is not None and arrives["before"] is not None,
        "from_the_start": sound and arrives is not None and arrives["before"] is None,
        "never_arrives": sound and arrives is None,
    }


def about_heads(numbers: dict[str, Any]) -> dict[str, Any]:
    """Of the heads that restore most, those whose value is neither slight nor what rounding could give."""
    sound, top, by_share = numbers["verdict"] != "different", numbers["largest"], numbers["largest_shares"]
    clear = [head for head in top if sound and abs(head["restored"]) > max(numbers["rounding"], SLIGHT)]
    unseen = [head for head in clear if head not in by_share]
    compared = bool(clear) and sum(map(len, numbers["shares"])) > len(by_share)
    return {
        "clear": clear,
        "unseen": unseen,
        "findings": {
            "largest": bool(clear),
            "also_by_share": compared and not unseen,
            "not_by_share": compared and bool(unseen),
            "none_clear": sound and bool(top) and not clear,
            "no_heads": not top,
        },
    }
