"""The last stretch of a forward pass: from the vector that the output layer receives to the scores."""

from dataclasses import dataclass

import torch
from torch import Tensor

from innerproduct.probe.operations import Operation
from innerproduct.probe.tolerance import Agreement, exact_product, judge


@dataclass(frozen=True)
class ReadOut:
    h: Tensor  # [width], at the last position
    table: Tensor  # [vocabulary, width]
    bias: Tensor | None
    after: list[Operation]  # what the model did to every score afterwards, such as a soft cap
    scores: Tensor  # [vocabulary], the model's own

    def finish(self, products: Tensor, rows: slice = slice(None)) -> list[tuple[str, float | None, Tensor]]:
        """Take dot products through each step that follows them: its name, its constant, and the result."""
        steps: list[tuple[str, float | None, Tensor]] = []
        if self.bias is not None:
            bias = self.bias[rows].to(products)
            products = products + bias
            steps.append(("add the bias", float(bias[0]) if len(bias) == 1 else None, products))
        for operation in self.after:
            if operation.name == "tanh":
                steps.append(("tanh", None, products := products.tanh()))
            elif operation.name == "mul":
                steps.append(("multiply", operation.value, products := products * operation.value))
            else:
                steps.append(("divide", operation.value, products := products / operation.value))
        return steps

    def check(self, products: Tensor, rows: slice = slice(None)) -> Agreement:
        """Do these dot products, and the steps after them, explain the model's scores?"""
        bias = None if self.bias is None else self.bias[rows]
        exact, bound = exact_product(self.h, self.table[rows], bias, self.table.dtype)
        for operation in self.after:
            if operation.name == "tanh":
                exact = exact.tanh()  # it never widens a gap
            else:
                factor = operation.value if operation.name == "mul" else 1 / operation.value
                exact, bound = exact * factor, bound * abs(factor)
            bound = bound + torch.finfo(self.table.dtype).eps * exact.abs()
        ours = [products, *(result for _, _, result in self.finish(products, rows))][-1]
        shared = min(len(ours), len(self.scores[rows]))  # a few models drop their spare rows' scores
        return judge(self.scores[rows][:shared], ours[:shared], exact[:shared], bound[:shared])
