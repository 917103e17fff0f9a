"""Where two models' outputs part ways on the same token ids."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from innerproduct.diff.recording import LOGITS

Record = dict[str, Any]
# Rounding builds up from module to module. A gap this many times the largest before it is more than that.
JUMP = 8


def follow_outputs(a: Record, b: Record, precision: torch.dtype | None, suspects: set[str]) -> dict[str, Any]:
    """`precision` is given where the two were rounded differently. `suspects` are tensors that really changed."""
    first, second = a["outputs"], b["outputs"]
    gaps = {name: output_gap(first[name], second.get(name)) for name in a["order"]}
    floor = 4 * torch.finfo(precision or torch.float32).eps
    owners = {name.rpartition(".")[0] for name in suspects}
    parted, largest = None, 0.0
    for name, gap in gaps.items():
        # With equal rounding, equal weights give equal outputs, so nothing builds up.
        owns_change = any(name.endswith(owner) for owner in owners if owner)
        if gap is None or gap > floor + (JUMP * largest if precision and not owns_change else 0):
            parted = name
            break
        largest = max(largest, gap)
    return {
        "first_divergence": parted,
        "first_gap": gaps.get(parted or ""),
        "one_not_finite": parted is not None and _only_one_is_finite(first[parted], second.get(parted)),
        "logits_gap": gaps[LOGITS],
        "kl": _kl(first[LOGITS], second[LOGITS]),
        "top_a": a["top"],
        "top_b": b["top"],
        "block_gaps": [
            {"block": index, "gap": gaps[name], "median": output_gap(first[name], second.get(name), torch.median)}
            for name, index in a["blocks"].items()
            if name in gaps
        ],
        "modules": [{"module": name, "gap": gap} for name, gap in gaps.items()],
    }


def earliest(outcomes: list[Record], order: list[str]) -> Record:
    """Of several divergences, the first in running order."""
    none = {"first_divergence": None, "first_gap": None, "one_not_finite": False}
    places = {name: place for place, name in enumerate(order)}
    found = [outcome for outcome in outcomes if outcome["first_divergence"] in places]
    first = min(found, key=lambda outcome: places[outcome["first_divergence"]], default=none)
    return {key: first[key] for key in none}


def _only_one_is_finite(a: Tensor, b: Tensor | None) -> bool:
    return b is not None and a.shape == b.shape and not torch.equal(a.isfinite(), b.isfinite())


def output_gap(a: Tensor, b: Tensor | None, average: Callable[[Tensor], Tensor] = torch.mean) -> float | None:
    """‖b − a‖ / ‖a‖, as a mean over positions, since one position's vector can dwarf all the others.

    None where the two cannot be set side by side, or only one is finite.
    """
    if b is None or a.shape != b.shape or _only_one_is_finite(a, b):
        return None
    a, b = (tensor.double().nan_to_num(0, 0, 0) for tensor in (a, b))
    sizes = a.norm(dim=-1).where(a.any(-1), b.norm(dim=-1))
    return float(average(((b - a).norm(dim=-1) / sizes).nan_to_num(0)))


def _kl(a: Tensor, b: Tensor) -> float | None:
    """KL(a ‖ b) of the next token, in nats."""
    if a.shape != b.shape:
        return None
    log_a, log_b = a.double().log_softmax(0), b.double().log_softmax(0)
    return float((log_a.exp() * (log_a - log_b)).where(log_a != -torch.inf, 0).sum().clamp(min=0))
