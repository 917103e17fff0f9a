"""What a guess is given, and what it gives."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from functools import cached_property

import torch
from torch import Tensor

from innerproduct.diff.changes import NARROW, chunks
from innerproduct.diff.guesses.sums import Sums, sums_of

# Quantising moves a matrix by 0.2 or so and a misplacing by 1 or more, so a right guess at least halves the gap.
HALVED = 0.5
# A row this far from the reference's, once the mean row is taken from both, may be another row.
FAR = 0.4
FLOAT32_NOISE = 2e-6


class Weight(Enum):
    """How much a guess counts for."""

    FAULT = "a fault, unless it is part of a rewrite"
    FAINT = "counts only where nothing was trained, since training can do the same"
    REWRITE = "counts only as part of a rewrite"


@dataclass(frozen=True)
class Guess:
    kind: str
    how: str  # follows the tensor's name in a sentence, and begins with "is" or "has"; {} stands for `value`
    apply: Callable[[Tensor, Tensor], Tensor]  # (a, b) → what b would be if this were all
    undo: Callable[[Tensor, Tensor], Tensor] | None  # (a, b) → b put right; None where the values are lost
    value: float | None = None
    weight: Weight = Weight.FAULT
    order: Tensor | None = None  # where rows moved: the reference's row that each row holds
    axis: int = 0  # 1 where it was columns that moved


@dataclass(frozen=True)
class Pair:
    """The reference's tensor and the other's, in float32, as vectors or matrices."""

    a: Tensor
    b: Tensor
    counted: Tensor | None = None  # of a table of tokens, the rows that a token uses
    order: Tensor | None = None  # of a bias, how its matrix's rows moved
    merged_at: Callable[[float], Tensor] | None = None  # where one is an adapter: its merge at this times its scale
    adapter_first: bool = False
    folded: bool = False  # quantised, in a block whose vectors changed: scales may have been moved about

    @property
    def same_shape(self) -> bool:
        return self.a.shape == self.b.shape

    @property
    def matrices(self) -> bool:
        return self.same_shape and self.a.ndim == 2 and min(self.a.shape) > 1

    @cached_property
    def sums(self) -> tuple[Sums, Sums]:
        return sums_of(self.a, self.b)

    @cached_property
    def moved(self) -> float:
        """‖b − a‖."""
        return math.sqrt(self.sums[0].dd.sum())

    @cached_property
    def gap(self) -> float:
        """‖b − a‖ / ‖b‖, since what a guess leaves is b's own rounding."""
        if not self.same_shape or not self.b.numel():
            return math.inf
        by_sums = float(self.sums[0].bb.sum())
        return ratio(self.moved, math.sqrt(by_sums) if by_sums > self.moved**2 / 100 else size(self.b))

    @property
    def settled(self) -> bool:
        return self.gap < FLOAT32_NOISE

    @cached_property
    def within_a_cast(self) -> bool:
        """For values that were worked out and then stored, so that no cast gives them exactly."""
        return self.gap <= 0.45 * max(map(_precision, (self.a, self.b)))

    def far(self, axis: int) -> Tensor:
        """Which rows, or columns, are far from the reference's."""
        far = self.sums[axis].dd > FAR**2 * self.sums[axis].spread
        return far if axis or self.counted is None else far & self.counted


def _precision(tensor: Tensor) -> float:
    some = tensor.flatten()[:4096]
    holding = (dtype for dtype in NARROW if torch.equal(some.to(dtype).float(), some))
    return next((torch.finfo(dtype).eps for dtype in holding), 1e-4)  # a fitted factor is no more exact than that


def size(tensor: Tensor) -> float:
    return math.sqrt(dot(tensor, tensor))


def dot(a: Tensor, b: Tensor) -> float:
    """Summed by parts, since one long sum in float32 would lose the digits that tell a factor from rounding."""
    return sum(float((x.float() * y.float()).sum(-1).double().sum()) for x, y in chunks(a, b))


def gap(a: Tensor, b: Tensor) -> float:
    """‖b − a‖ / ‖a‖, with no third tensor of their size."""
    return ratio(math.hypot(*(size(y.float() - x.float()) for x, y in chunks(a, b))), size(a))


def ratio(moved: float, whole: float) -> float:
    return moved / whole if whole and math.isfinite(moved) else math.inf if moved else 0.0


def correlation(a: Tensor, b: Tensor) -> float:
    a, b = a - a.mean(), b - b.mean()
    return dot(a, b) / (size(a) * size(b) or math.inf)


def evenly(count: int, most: int) -> Tensor:
    return torch.linspace(0, count - 1, min(count, most), dtype=torch.float64).round().long()
