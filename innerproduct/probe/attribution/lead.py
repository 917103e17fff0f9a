"""The lead as one dot product: h with the target's row, less the rival's or the mean row."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from innerproduct.base.errors import DoesNotApply
from innerproduct.probe.listener import precise
from innerproduct.probe.products import layer_matrix
from innerproduct.probe.structure import Anatomy
from innerproduct.probe.tokens import Example
from innerproduct.probe.tolerance import CHUNK_VALUES

if TYPE_CHECKING:
    from innerproduct.probe.model import Model


@dataclass(frozen=True)
class Lead:
    """Each tensor has a row for each prompt."""

    lead: Tensor  # from the model's own scores
    direction: Tensor
    bias: Tensor
    bound: Tensor  # on the rounding in the output layer
    capped: bool


def read_lead(model: Model, anatomy: Anatomy, h: Tensor, scores: Tensor, examples: Sequence[Example]) -> Lead:
    count = scores.shape[1]  # a few models drop their spare rows' scores
    if (table := layer_matrix(model.module.get_output_embeddings())) is None:
        raise DoesNotApply("its output layer is not a plain matrix")
    biases = precise(model.module.get_parameter(anatomy.head.bias))[:count] if anatomy.head.bias else torch.zeros(count)
    after = anatomy.after_head
    # A soft cap divides, takes tanh and multiplies again. Without the tanh, the other two cancel.
    factor = math.prod(step.value if step.name == "mul" else 1 / step.value for step in after if step.name != "tanh")

    def side(ids: list[int | None]) -> tuple[Tensor, Tensor, Tensor]:
        """The scores, rows and biases of these tokens. None stands for the mean over all tokens."""
        return (
            torch.stack(
                [row.double().mean() if at is None else row[at].double() for row, at in zip(scores, ids, strict=True)]
            ),
            torch.stack([model.mean_row(count) if at is None else precise(table[at]) for at in ids]) * factor,
            torch.stack([biases.mean() if at is None else biases[at] for at in ids]).double() * factor,
        )

    target, rival = side([e.target.id for e in examples]), side([e.rival.id if e.rival else None for e in examples])
    lead, direction, bias = (ours - theirs for ours, theirs in zip(target, rival, strict=True))
    # A sum is kept in float32. It is rounded to the dtype, and again at each step that follows.
    terms = (h.abs() * (target[1].abs() + rival[1].abs())).sum(1) + target[2].abs() + rival[2].abs()
    sizes = target[0].abs() + rival[0].abs() + target[2].abs() + rival[2].abs()
    bound = (h.shape[1] + 1) * 2.0**-24 * terms + (1 + len(after)) * torch.finfo(table.dtype).eps * sizes
    return Lead(lead, direction, bias, bound, anatomy.soft_capped)


def weighted_rows(weights: Tensor, matrix: Tensor) -> Tensor:
    """weights @ matrix in float64, a few rows at a time, so that no large copy is made."""
    step = max(CHUNK_VALUES // matrix.shape[1], 1)
    total = weights.new_zeros((*weights.shape[:-1], matrix.shape[1]))
    for some, rows in zip(weights.split(step, -1), matrix.split(step), strict=True):
        total += some @ precise(rows)
    return total
