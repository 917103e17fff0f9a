"""Each block's first norm at the last position, worked by hand."""

from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import torch
from torch import Tensor

from innerproduct.linalg import DIFFERENT, Agreement, judge, worst
from innerproduct.model import Model
from innerproduct.step import DoesNotApply, Result

from ._loops import normalise

UNEVEN = 2  # the largest scale over the smallest


@dataclass(frozen=True)
class Seen:
    """Each tensor is [width], in float64."""

    x: Tensor
    y: Tensor
    weight: Tensor | None
    bias: Tensor | None
    tiny: float
    reads_stream: bool  # x is what entered the block


def measure(model: Model, prompt: str, target: str, *, rival: str | None = None) -> Result:
    norms = catch_norms(model, model.tokens.example(prompt, target, rival).prompt)
    if not norms:
        raise DoesNotApply("no norm was seen among the parts of its blocks")
    if not all(seen.x.isfinite().all() and seen.y.isfinite().all() for seen in norms.values()):
        raise DoesNotApply("some of its norms meet numbers that are not finite")

    # Some norms take the mean away first, and some store each gain less 1. The output tells which kind this is.
    tried = {
        kind: [by_hand(seen, model.dtype, *kind) for seen in norms.values()] for kind in product((False, True), (0, 1))
    }
    (centres, _), worked = min(tried.items(), key=lambda item: sum(check.gap for _, check in item[1]))
    check = worst(check for _, check in worked)

    rows = [{"block": block, **row} for block, (row, _) in zip(norms, worked, strict=True)]
    smallest, largest = (end(rows, key=lambda row: row["scale"]) for end in (min, max))
    on_copy = all(seen.reads_stream for seen in norms.values())
    numbers = {
        "norms": len(rows),
        "shown": [rows[at] for at in dict.fromkeys((0, len(rows) // 2, len(rows) - 1))],
        "smallest": smallest,
        "largest": largest,
        **check.numbers(),
        "findings": {
            "matches": check.equal,
            "different": check.verdict == DIFFERENT,
            "centres": check.equal and centres,
            "uneven": largest["scale"] >= UNEVEN * smallest["scale"],
            "even": largest["scale"] < UNEVEN * smallest["scale"],
            "elsewhere": not on_copy,
        },
    }
    return Result(numbers, {"blocks": rows})


def by_hand(seen: Seen, dtype: torch.dtype, centres: bool, offset: int) -> tuple[dict[str, Any], Agreement]:
    x = seen.x - seen.x.mean() if centres else seen.x
    standard = torch.tensor(normalise(x.tolist(), seen.tiny), dtype=torch.float64)
    gain = torch.ones_like(x) if seen.weight is None else seen.weight + offset
    bias = torch.zeros_like(x) if seen.bias is None else seen.bias
    ours = standard * gain + bias

    # The scale is summed in float32, and the result is rounded to the dtype up to three times.
    rounding = 3 * torch.finfo(dtype).eps + len(x) * 2.0**-24
    bound = rounding * (gain.abs() * (standard.abs() + 1) + bias.abs()) + torch.finfo(dtype).tiny
    scale = float(x.square().mean() + seen.tiny) ** 0.5
    first = {"x": x[0], "normalised": standard[0], "gain": gain[0], "bias": bias[0], "ours": ours[0], "own": seen.y[0]}
    return {"scale": scale, **first}, judge(seen.y, ours, ours, bound)


def catch_norms(model: Model, ids: list[int]) -> dict[int, Seen]:
    entered: dict[int, Tensor] = {}
    norms: dict[int, Seen] = {}

    def last(tensor: Tensor) -> Tensor:
        return tensor.reshape(-1, tensor.shape[-1])[-1].cpu().double()

    def enter(block: int, _: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        entered[block] = last([*arguments, *keywords.values()][0])

    def leave(block: int, norm: Any, arguments: tuple[Any, ...], y: Any) -> None:
        if block not in norms and arguments and isinstance(y, Tensor) and y.shape == arguments[0].shape:
            x, stored = last(arguments[0]), (getattr(norm, name, None) for name in ("weight", "bias"))
            weight, bias = (last(values) if isinstance(values, Tensor) else None for values in stored)
            tiny = next((value for name, value in vars(norm).items() if "eps" in name and value), 1e-5)
            norms[block] = Seen(x, last(y), weight, bias, tiny, torch.equal(x, entered[block]))

    with ExitStack() as hooks:
        for number, block in model.anatomy(ids).blocks.items():
            hooks.enter_context(block.register_forward_pre_hook(partial(enter, number), with_kwargs=True))
            for part in block.children():
                if "norm" in type(part).__name__.lower():
                    hooks.enter_context(part.register_forward_hook(partial(leave, number)))
        model.last_vector(ids)
    return norms
