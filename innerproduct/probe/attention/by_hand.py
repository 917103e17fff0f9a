"""Work attention out again in float64, from its queries, keys and values, and check it against the model's."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from innerproduct.probe.listener import precise
from innerproduct.probe.tolerance import Agreement, judge

CORNER = 6  # the first positions, whose weights show the mask


def shown_rows(length: int) -> list[int]:
    """The positions that are worked. All of them would take memory as the square of the prompt's length."""
    return sorted({*range(min(length, CORNER)), length - 1})


@dataclass
class Scoring:
    queries: Tensor  # [heads, rows, d]
    keys: Tensor  # [key heads, tokens, d]
    dtype: torch.dtype  # in which the model holds the scores
    steps: list[tuple[str, Any]]  # from q · k to the softmax: multiply, tanh, add, mask, sink


@dataclass(frozen=True)
class Attended:
    """One attention at the last position. Tensors are [heads, tokens] unless they say otherwise."""

    block: int
    size: int
    scale: float
    extras: list[str]  # what else changed the scores
    products: Tensor  # q · k
    scores: Tensor  # as softmax receives them; -inf where masked
    by_hand: Tensor
    weights: Tensor  # the model's own, unless a fused call hides them
    corner: Tensor  # [heads, positions, positions]; NaN where masked
    terms: Tensor  # [heads, 2, d]: the query, and the key that gets most weight
    first_values: Tensor  # the first number of each token's value
    value_lengths: Tensor
    first_output: Tensor  # [heads]: the first number of the model's own output
    check: Agreement  # of every head's whole output


def work_by_hand(block: int, scoring: Scoring, values: Tensor, output: Tensor, own: Tensor | None) -> Attended:
    q = scoring.queries
    k, v = (precise(part).repeat_interleave(len(q) // len(part), 0) for part in (scoring.keys, values))
    length, size = k.shape[1:]
    products = q @ k.mT  # [heads, rows, tokens]
    scores, masked, extras = _through(scoring.steps, products)
    weights = scores.softmax(-1)[..., :length]  # a sink takes weight, and has no value
    exact = weights @ v

    scale = math.prod(by for name, by in scoring.steps if name == "multiply")
    eps = torch.finfo(scoring.dtype).eps
    slack = (eps + size * 2.0**-24) * abs(scale) * (q.abs() @ k.abs().mT) + 2 * eps * scores[..., :length].abs()
    # If no score is off by more than s, no weight is off by more than a factor of exp(2s).
    drift = torch.expm1(2 * slack.masked_fill(masked, 0).amax(-1, keepdim=True))
    precision = torch.finfo(output.dtype)
    bound = (drift + 2 * precision.eps + (length + 8) * 2.0**-24) * (weights @ v.abs()) + precision.tiny

    heads, top, few = torch.arange(len(q)), weights[:, -1].argmax(-1), min(length, CORNER)
    return Attended(
        block=block,
        size=size,
        scale=scale,
        extras=extras,
        products=products[:, -1].clone(),
        scores=scores[:, -1, :length].clone(),
        by_hand=weights[:, -1].clone(),
        weights=(weights if own is None else own.double())[:, -1].clone(),
        corner=weights.masked_fill(masked, torch.nan)[:, :few, :few].clone(),
        terms=torch.stack([q[:, -1], k[heads, top]], 1),
        first_values=v[..., 0].clone(),
        value_lengths=v.norm(dim=-1),
        first_output=output[:, -1, 0],
        check=judge(output, exact, exact, bound),
    )


def _through(steps: list[tuple[str, Any]], products: Tensor) -> tuple[Tensor, Tensor, list[str]]:
    scores, masked = products, torch.zeros_like(products, dtype=torch.bool)
    sinks, extras = [], []
    for name, operand in steps:
        if name == "multiply":
            scores = scores * operand
        elif name == "mask":
            masked = masked | operand
        elif name == "tanh":
            scores = scores.tanh()
            extras.append("soft cap")
        elif name == "add" and operand.any():
            scores = scores + operand
            extras.append("position bias")
        elif name == "sink":
            sinks.append(operand)
            extras.append("sink")
    return torch.cat([scores.masked_fill(masked, -torch.inf), *sinks], -1), masked, list(dict.fromkeys(extras))
