"""Every convolution at the last position, worked by hand."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from innerproduct.linalg import DIFFERENT, NOT_FINITE, Agreement, judge, worst
from innerproduct.model import Model
from innerproduct.model import operations as kinds
from innerproduct.step import DoesNotApply, Result

from ._loops import convolve

ARGUMENTS = ("input", "weight", "bias", "stride", "padding", "dilation", "groups")


@dataclass(frozen=True)
class Seen:
    """In float64. Each place in the vector has weights of its own."""

    window: Tensor  # [places, taps]: the numbers of the latest tokens, and 0 before the first
    weights: Tensor  # [places, taps]
    bias: Tensor  # [places]
    output: Tensor  # [places]
    dtype: torch.dtype


class Convolutions(TorchFunctionMode):
    """Hears the call itself, since some models use a layer's weights without calling the layer."""

    def __init__(self, length: int) -> None:
        super().__init__()
        self.length = length
        self.seen: list[Seen] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        y = func(*args, **(kwargs or {}))
        if func is torch.conv1d:
            given = dict(zip(ARGUMENTS, args, strict=False)) | (kwargs or {})
            x, weights, bias = given["input"][0], given["weight"], given.get("bias")
            padding, taps = given.get("padding", 0), weights.shape[2]
            x = torch.nn.functional.pad(x, (padding if isinstance(padding, int) else padding[0], 0))
            if weights.shape[:2] == (len(x), 1) and x.shape[1] == self.length + taps - 1:
                parts = x[:, -taps:], weights[:, 0], torch.zeros(len(x)) if bias is None else bias
                window, weights, bias = (part.cpu().double() for part in parts)
                self.seen.append(Seen(window, weights, bias, y[0, :, self.length - 1].cpu().double(), y.dtype))
        return y


def measure(model: Model, prompt: str, target: str, *, rival: str | None = None) -> Result:
    ids = model.tokens.example(prompt, target, rival).prompt
    count = len(model.anatomy(ids).trace.of_kind(kinds.CONVOLUTION))
    if not count:
        raise DoesNotApply("this model has no convolution")
    with Convolutions(len(ids)) as heard:
        model.last_vector(ids)
    if not heard.seen:
        raise DoesNotApply("its convolutions take a form that is not read")

    check, first = worst(map(by_hand, heard.seen)), heard.seen[0]
    place = int(first.output.abs().nan_to_num(0).argmax())
    window, weights = first.window[place].tolist(), first.weights[place].tolist()
    terms = [
        {"token": token, "number": number, "weight": weight, "product": number * weight}
        for token, number, weight in zip(model.tokens.pieces(ids)[::-1], window[::-1], weights[::-1], strict=False)
    ][::-1]
    numbers = {
        "convolutions": len(heard.seen),
        "unread": count - len(heard.seen),
        "places": len(first.output),
        "taps": len(weights),
        "place": place,
        "terms": terms,
        "bias": first.bias[place],
        "ours": convolve(window, weights)[-1] + first.bias[place],
        "own": first.output[place],
        **check.numbers(),
        "findings": {
            "matches": check.equal,
            "different": check.verdict == DIFFERENT,
            "not_finite": check.verdict == NOT_FINITE,
            "unread": count > len(heard.seen),
        },
    }
    return Result(numbers, {"terms": terms})


def by_hand(seen: Seen) -> Agreement:
    products, precision = seen.window * seen.weights, torch.finfo(seen.dtype)
    ours, sizes = products.sum(1) + seen.bias, products.abs().sum(1) + seen.bias.abs()
    return judge(seen.output, ours, ours, (products.shape[1] + 1) * precision.eps * sizes + precision.tiny)
