"""Real attention at the last position: one head worked by hand, and every head's weights."""

from contextlib import suppress
from typing import Any

import torch

from innerproduct.linalg import worst
from innerproduct.model import LONG_PROMPT, Attended, Model
from innerproduct.step import DoesNotApply, Result

from ._position import draws_attention, rotation_of

EXTRAS = ("position bias", "soft cap", "sink")
SHORT = 0.75  # of the other values' mean length
SHOWN = 12  # tokens in the worked head's table
LISTED = 16  # in a longer prompt, the report shows only the tokens that each head weighs most


def measure(model: Model, prompt: str, target: str, rival: str | None = None) -> Result:
    example = model.tokens.example(prompt, target, rival)
    ids = example.prompt
    attended, tokens = model.attention(ids), model.tokens.pieces(ids)
    if not all(attention.weights.isfinite().all() for attention in attended):
        raise DoesNotApply("some attention weights are not finite")
    heads: dict[int, list[tuple[Attended, int]]] = {}
    for attention in attended:
        heads.setdefault(attention.block, []).extend((attention, head) for head in range(len(attention.weights)))

    block, head, chosen = next(iter(heads)), 0, "first"
    with suppress(DoesNotApply):
        for top in model.split(example).largest_heads(1):
            block, head, chosen = top["block"], top["head"], "largest share"

    weights = {at: torch.stack([attention.weights[i] for attention, i in own]) for at, own in heads.items()}
    numbers: dict[str, Any] = {
        "tokens": tokens,
        "blocks": [{"block": at, "weights": to_store(rows)} for at, rows in weights.items()],
        "unread_blocks": [at for at in model.anatomy(ids).attending_blocks if at not in heads],
        "heads": sum(map(len, heads.values())),
        **worst(attention.check for attention in attended).numbers(),
        "on_first_token": torch.cat([rows[:, 0] for rows in weights.values()]).mean(),
        "worked": {"block": block, "head": head, "chosen": chosen, **worked(*heads[block][head], tokens)},
        **({"spread": spread(attended)} if len(ids) > 1 else {}),
    }
    numbers["first_token"] = first_token(attended, float(numbers["on_first_token"]), len(ids))
    numbers["rotation"] = rotation = rotation_of(model, ids, *heads[block][head])
    rotation["findings"]["position_bias"] = numbers["worked"]["findings"]["position_bias"]
    numbers["worked"]["findings"]["turned"] = rotation["findings"]["turned"]
    if len(ids) > LISTED:
        numbers["blocks_in_brief"] = [{"block": at, **heaviest(rows)} for at, rows in weights.items()]
    every_head = [
        {"block": at, "head": head, "position": top, "token": tokens[top], "weight": row[top], "on_first_token": row[0]}
        for at, rows in weights.items()
        for head, (row, top) in enumerate(zip(rows, rows.argmax(1).tolist(), strict=True))
    ]
    with suppress(DoesNotApply):
        largest = model.split(example).largest_heads()
        by_name = {(row["block"], row["head"]): row for row in every_head}
        numbers["largest"] = [
            by_name[name] | top for top in largest if (name := (top["block"], top["head"])) in by_name
        ]
    numbers["findings"] = {
        "heaviest": True,
        "all_match": numbers["equal"],
        "different": numbers["verdict"] == "different",
        "not_finite": numbers["verdict"] == "not finite",
        "unread": bool(numbers["unread_blocks"]),
    }
    return Result(numbers, {"worked": numbers["worked"]["keys"], "heads": every_head})


def worked(attention: Attended, head: int, tokens: list[str]) -> dict[str, Any]:
    weights, values = attention.by_hand[head], attention.first_values[head]
    shown = sorted(weights.argsort(descending=True, stable=True)[:SHOWN].tolist())
    keys = [
        {
            "position": at,
            "token": tokens[at],
            "product": attention.products[head, at],
            "scaled": attention.products[head, at] * attention.scale,
            "masked": attention.scores[head, at] == -torch.inf,
            "score": attention.scores[head, at],
            "weight": weights[at],
            "value": values[at],
        }
        for at in shown
    ]
    top, by_root = int(weights.argmax()), abs(attention.scale * attention.size**0.5 - 1) < 1e-6
    findings = {
        "by_root": by_root,
        "by_other": not by_root,
        "window": bool((attention.scores[head] == -torch.inf).any()),
    }
    return {
        "head_size": attention.size,
        "scale": attention.scale,
        "by_root": by_root,
        "findings": findings | {extra.replace(" ", "_"): extra in attention.extras for extra in EXTRAS},
        "extras": attention.extras,
        "keys": keys,
        "top": keys[shown.index(top)],
        "terms": [{"q": q, "k": k} for q, k in attention.terms[head].T[:3]],
        "all_weights": weights.sum(),  # less than 1 where a sink takes the rest
        "weighted_sum": weights @ values,
        "output": attention.first_output[head],
        "corner": attention.corner[head],
        **attention.check.numbers(),
    }


def first_token(attended: list[Attended], weight: float, tokens: int) -> dict[str, Any]:
    ratios = torch.cat(
        [attention.value_lengths[:, 0] / attention.value_lengths[:, 1:].mean(1) for attention in attended]
    )
    ratio, draws = float(ratios.nanmedian()), draws_attention(weight, tokens)
    findings = {
        "draws": draws,
        "does_not_draw": tokens > 2 and not draws,
        "too_short": tokens <= 2,
        "short_value": draws and ratio < SHORT,
        "long_value": draws and ratio >= SHORT,
    }
    return {"even": 1 / tokens, "value_ratio": ratio, "findings": findings}


def spread(attended: list[Attended]) -> dict[str, Any]:
    """Of q · k over the keys, in each head of the first one's size; and how sharp softmax is, scaled or not."""
    alike = [attention for attention in attended if attention.size == attended[0].size]
    products = torch.cat([attention.products for attention in alike])
    masked = torch.cat([attention.scores for attention in alike]) == -torch.inf
    spreads, size = products.std(1), attended[0].size
    raw, scaled = ((products / by).masked_fill(masked, -torch.inf).softmax(1).amax(1).mean() for by in (1, size**0.5))
    ends = {"lowest": spreads.min(), "median": spreads.quantile(0.5), "highest": spreads.max()}
    return {"head_size": size, "expected": size**0.5, **ends, "top_raw": raw, "top_scaled": scaled}


def to_store(weights: torch.Tensor) -> torch.Tensor:
    """A long prompt has a million weights, so they get four places. Rounding their running total keeps their sum."""
    if weights.shape[1] <= LONG_PROMPT:
        return weights.round(decimals=7)
    return (weights.cumsum(1) * 1e4).round().diff(dim=1, prepend=torch.zeros(len(weights), 1)) / 1e4


def heaviest(weights: torch.Tensor, count: int = 6) -> dict[str, torch.Tensor]:
    positions = weights.argsort(dim=1, descending=True, stable=True)[:, :count].sort(1).values
    return {"positions": positions, "weights": weights.gather(1, positions).round(decimals=7)}
