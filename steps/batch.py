"""Two prompts through one matrix: every token gets the answer that it would get alone."""

from typing import Any

import torch

from innerproduct.linalg import check_product, worst
from innerproduct.model import Model
from innerproduct.step import Result

KEY_NUMBERS = ["tokens", "tokens_equal"]
MARGINS = {"solo_drift": "rounding"}


def measure(model: Model, prompt: str, other_prompt: str, target: str, *, rival: str | None = None) -> Result:
    prompts = [model.tokens.example(prompt, target, rival).prompt, model.tokens.encode(other_prompt, "other_prompt")]
    anatomy = model.anatomy(prompts[0])
    part = anatomy.feed_forward()
    seen = model.up_projection(prompts[0], prompts)
    x, weight, bias, y = seen.x, seen.weight, seen.bias, seen.y  # x is [2, T, in], and y is [2, T, out]

    places = [(row, position) for row, ids in enumerate(prompts) for position in range(len(ids))]
    alone = [check_product(y[place], x[place], weight, bias) for place in places]
    flat = check_product(y, x.flatten(0, 1), weight, bias)

    # The shorter prompt is padded. Padding must not change what its real tokens bring to the matrix.
    solo = [model.up_projection(prompts[0], [ids]).y[0].float() for ids in prompts]
    drift = torch.stack([(y[row, : len(own)] - own).norm() / own.norm() for row, own in enumerate(solo)]).max()

    numbers: dict[str, Any] = {
        "matrix": anatomy.name_of(seen.operation, seen.piece),
        "expert": part.router is not None,
        "x_shape": x.shape,
        "y_shape": y.shape,
        "flat_shape": y.flatten(0, 1).shape,
        "lengths": [len(ids) for ids in prompts],
        "tokens": len(places),
        "tokens_equal": sum(agreement.equal for agreement in alone),
        **worst(alone).numbers(),
        "flat": flat.numbers(),
        "solo_drift": drift,
        "solo_agrees": drift <= max(1e-4, 4 * torch.finfo(model.dtype).eps),
    }
    table = [{"prompt": row, "position": at, **check.numbers()} for (row, at), check in zip(places, alone, strict=True)]
    as_alone = numbers["tokens_equal"] == len(places)
    numbers["findings"] = {
        "as_alone": as_alone,
        "not_as_alone": not as_alone,
        "as_flat": flat.equal,
        "not_as_flat": not flat.equal,
        "expert": numbers["expert"],
        "padded": len(prompts[0]) != len(prompts[1]) and numbers["solo_agrees"],
        "drifts": drift.isfinite() and not numbers["solo_agrees"],
        "drift_unchecked": not drift.isfinite(),
    }
    return Result(numbers, {"tokens": table})
