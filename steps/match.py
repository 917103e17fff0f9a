"""Which products of a block's two feed-forward matrices PyTorch accepts, and what it says of the others."""

import torch
from torch import Tensor

from innerproduct.probe.architecture import Architecture
from innerproduct.probe.structure import matrix_name
from innerproduct.step import DoesNotApply, Result


def measure(architecture: Architecture) -> Result:
    part = architecture.anatomy.feed_forward()
    if part.narrowing is None:
        raise DoesNotApply("this model's feed-forward part has no matrix that narrows again")
    x = torch.empty(2, 6, part.widening.inputs, device="meta")
    w1, w2 = (torch.empty(matrix.stored_shape, device="meta") for matrix in (part.widening, part.narrowing))

    chains = {"x @ w1.T": [w1.T], "x @ w1.T @ w2.T": [w1.T, w2.T], "x @ w1": [w1], "x @ w1.T @ w1.T": [w1.T, w1.T]}
    products = [{"expression": expression, **attempt(x, matrices)} for expression, matrices in chains.items()]
    numbers = {
        "w1": matrix_name(part.widening),
        "w2": matrix_name(part.narrowing),
        "x_shape": x.shape,
        "w1_shape": w1.shape,
        "w2_shape": w2.shape,
        "stored_in_out": part.widening.stored_in_out,
        "fused": part.widening.outputs == 2 * part.narrowing.inputs,
        "products": products,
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
