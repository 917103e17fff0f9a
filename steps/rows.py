"""One matrix up close: each output number is one row's dot product with the input."""

from typing import Any

import torch

from innerproduct.linalg import check_product, exact_product
from innerproduct.model import Model
from innerproduct.step import Result

KEY_NUMBERS = ["block", "rows", "rows_matching"]
MARGINS = {"rows_bit_identical": "rounding"}


def measure(model: Model, prompt: str, target: str, *, rival: str | None = None) -> Result:
    ids = model.tokens.example(prompt, target, rival).prompt
    anatomy, seen = model.anatomy(ids), model.up_projection(ids)
    x, weight, bias, y = seen.x, seen.weight, seen.bias, seen.y  # [1, T, in], [out, in], [out], [1, T, out]

    last, outputs = x[0, -1].to(weight.dtype), y[0, -1].cpu()
    by_row = torch.stack([torch.dot(row, last) for row in weight])
    by_row = (by_row if bias is None else by_row + bias).cpu()
    exact, bound = exact_product(last, weight, bias, weight.dtype)
    matches = (outputs.double() - exact).abs() <= bound

    columns = zip(outputs.tolist(), by_row.tolist(), exact.tolist(), strict=True)
    table = [{"row": row, "model": a, "dot_product": b, "float64": c} for row, (a, b, c) in enumerate(columns)]
    numbers: dict[str, Any] = {
        "matrix": anatomy.name_of(seen.operation, seen.piece),
        "block": anatomy.feed_forward().block,
        "expert": anatomy.feed_forward().router is not None,
        "x_shape": x.shape,
        "w_shape": seen.operation.stored_shape,
        "y_shape": y.shape,
        "stored_in_out": seen.operation.stored_in_out,
        "bias": bias is not None,
        **check_product(y, x, weight, bias).numbers(),
        "rows": len(weight),
        "rows_matching": matches.sum(),
        "rows_bit_identical": (matches & (outputs == by_row)).sum(),
        "shown": [*table[:2], *table[2:][-1:]],
    }
    confirmed = numbers["equal"] and bool(matches.all())
    numbers["findings"] = {"confirmed": confirmed, "not_confirmed": not confirmed}
    return Result(numbers, {"rows": table})
