"""Which products of a block's two feed-forward matrices PyTorch accepts, and what it says of the others."""

from typing import Any

import torch
from torch import Tensor

from innerproduct.model import Architecture
from innerproduct.step import DoesNotApply, Result


def measure(architecture: Architecture) -> Result:
    part = architecture.anatomy.feed_forward()
    if part.narrowing is None:
        raise DoesNotApply("this model's feed-forward part has no matrix that narrows again")
    x = torch.empty(2, 6, part.widening.inputs, device="meta")
    w1, w2 = (torch.empty(matrix.stored_shape, device="meta") for matrix in (part.widening, part.narrowing))

    chains = {"x @ w1.T": [w1.T], "x @ w1.T @ w2.T": [w1.T, w2.T], "x @ w1": [w1], "x @ w1.T @ w1.T": [w1.T, w1.T]}
    products = [{"expression": expression, **attempt(x, matrices)} for expression, matrices in chains.items()]
    numbers: dict[str, Any] = {
        "w1": part.widening.matrix_name(),
        "w2": part.narrowing.matrix_name(),
        "x_shape": x.shape,
        "w1_shape": w1.shape,
        "w2_shape": w2.shape,
        "stored_in_out": part.widening.stored_in_out,
        "fused": part.widening.outputs == 2 * part.narrowing.inputs,
        "products": products,
    }
    transposed, untransposed = products[0], products[2]
    wrong, matrix = (transposed, w1.T) if part.widening.stored_in_out else (untransposed, w1)
    numbers["wrong_way"] = {**wrong, "left": x.flatten(0, 1).shape, "right": matrix.shape} if wrong["error"] else None
    numbers["findings"] = {
        "square": not wrong["error"],
        "transposing_fails": bool(transposed["error"]),
        "not_transposing_fails": bool(untransposed["error"]),
        "fused": numbers["fused"],
    }
    return Result(numbers, {"products": products})


def attempt(x: Tensor, matrices: list[Tensor]) -> dict[str, object]:
    for matrix in matrices:
        try:
            if x.shape[-1] != len(matrix):
                # On the CPU, for the message that a reader would get. One number stands in for the whole matrix.
                torch.zeros(x.shape) @ torch.zeros(()).expand(matrix.shape)
            x = x @ matrix
        except RuntimeError as error:
            return {"shape": None, "error": str(error), "clash": str(error).partition("(")[2].rstrip(")")}
    return {"shape": x.shape, "error": None, "clash": None}
