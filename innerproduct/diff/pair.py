"""What a detector is given, and what it gives."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from innerproduct.diff import thresholds as th
from innerproduct.diff.verdict import Severity
from innerproduct.formats.protocol import Grid
from innerproduct.probe.tolerance import CHUNK_VALUES, coarsest

NARROW = (torch.bfloat16, torch.float16)
Move = Callable[[Tensor, Tensor], Tensor]


@dataclass(frozen=True)
class Edit:
    """One way in which b came from a. It must not hold on to either tensor."""

    kind: str
    how: str  # only ever shown: it follows the tensor's name, begins with "is" or "has", and {} stands for `value`
    apply: Move = lambda _, b: b  # (a, b) → what b would be if this were all
    undo: Move | None = None  # (a, b) → b put right; None where the whole tensor must come from the reference
    severity: Severity = Severity.FAULT
    value: float | None = None
    place: str = ""  # where it is not the whole tensor, such as "rows 0 to 127"
    order: Tensor | None = None  # where lines moved: the reference's line that each holds
    axis: int = 0  # 1 where the lines are columns
    factors: tuple[Tensor, Tensor] | None = None  # for each row, and for each column
    change: tuple[str, str] | None = None  # its name and detail in `tensors`, should it explain b exactly
    rows: slice | None = None  # of a tensor that was compared in slices, the one in which this was found

    @property
    def fitted(self) -> bool:
        """An order is exact, and a factor is not."""
        return self.kind in ("offset", "scaled")


@dataclass(frozen=True)
class Sums:
    """One number for each row, or for each column, in float64. d is b − a."""

    aa: Tensor
    ad: Tensor
    dd: Tensor
    spread: Tensor  # aa without the mean row. Real embeddings share a large part, which would hide a wrong row

    @property
    def bb(self) -> Tensor:
        return self.aa + 2 * self.ad + self.dd


@dataclass(frozen=True)
class Pair:
    """The reference's tensor and the other's, or the same rows of both, in float32, as vectors or matrices."""

    a: Tensor
    b: Tensor
    grids: tuple[Grid | None, Grid | None] = (None, None)  # as their formats declare them
    tokens: Tensor | None = None  # of a table of tokens, the rows that a token uses
    order: Tensor | None = None  # of a bias, how its matrix's rows moved
    merged_at: Callable[[float], Tensor] | None = None  # where one is an adapter: its merge at this times its scale
    adapter_first: bool = False
    folded: bool = False  # quantised, in a block whose vectors changed: scales may have been moved about
    fitted: bool = False  # arithmetic lies between the two, such as a merge or a fitted factor, so neither is exact
    first_row: int = 0
    share: float = 1.0  # of the tensor's rows

    @property
    def same_shape(self) -> bool:
        return self.a.shape == self.b.shape

    @property
    def matrices(self) -> bool:
        return self.same_shape and self.a.ndim == 2 and min(self.a.shape) > 1

    @cached_property
    def sums(self) -> tuple[Sums, Sums]:
        """By row and by column, in one pass. Most tensors need nothing more. A vector is one row."""
        a, b = torch.atleast_2d(self.a, self.b)
        step, mean = max(CHUNK_VALUES // 4 // a.shape[1], 1), a.mean(0)
        rows, columns = [], torch.zeros(3, a.shape[1], dtype=torch.float64)
        products = torch.empty(3, min(step, len(a)), a.shape[1])
        for x, y in zip(a.split(step), b.split(step), strict=True):
            aa, ad, dd = some = products[:, : len(x)]
            torch.sub(y, x, out=dd)
            torch.mul(x, x, out=aa)
            torch.mul(x, dd, out=ad)
            dd.square_()
            rows.append(some.sum(2))
            columns += some.sum(1)
        by_row, shared = torch.cat(rows, 1).double(), mean.double() ** 2
        return (
            Sums(by_row[0], by_row[1], by_row[2], by_row[0] - 2 * (a @ mean).double() + shared.sum()),
            Sums(columns[0], columns[1], columns[2], columns[0] - len(a) * shared),
        )

    @cached_property
    def moved(self) -> float:
        """‖b − a‖."""
        return math.sqrt(self.sums[0].dd.sum()) if self.same_shape else math.inf

    @cached_property
    def size(self) -> float:
        """‖b‖. The sums lose it where b is far smaller than a."""
        by_sums = float(self.sums[0].bb.sum()) if self.same_shape else 0
        return math.sqrt(by_sums) if by_sums > self.moved**2 / 100 else norm(self.b)

    @property
    def gap(self) -> float:
        """‖b − a‖ / ‖b‖, since what an edit leaves is b's own rounding."""
        return ratio(self.moved, self.size)

    @property
    def settled(self) -> bool:
        return self.gap < th.FLOAT32_NOISE

    @cached_property
    def epsilon(self) -> float:
        """Of the coarsest dtype that either has been through."""
        starts = [tensor.flatten()[:4096] for tensor in (self.a, self.b)]
        through = [dtype for dtype in NARROW if any(torch.equal(start.to(dtype).float(), start) for start in starts)]
        return torch.finfo(through[0]).eps if through else th.FITTED_EPSILON

    @property
    def within_a_cast(self) -> bool:
        return self.gap <= th.CAST_GAP * self.epsilon

    def far(self, axis: int) -> Tensor:
        """Which rows, or columns, are far from the reference's."""
        far = self.sums[axis].dd > th.FAR**2 * self.sums[axis].spread
        return far if axis or self.tokens is None else far & self.tokens


def flat(tensor: Tensor) -> Tensor:
    """As a vector or a matrix, in float32."""
    tensor = torch.atleast_1d(tensor.float().squeeze())
    return tensor.flatten(1) if tensor.ndim > 2 else tensor


def chunks(a: Tensor, b: Tensor, multiple: int = 1) -> Iterator[tuple[Tensor, Tensor]]:
    """A few rows at a time, which stay in the processor's cache."""
    a, b = torch.atleast_1d(a, b)
    rows = max(CHUNK_VALUES * len(a) // max(a.numel(), 1) // multiple, 1) * multiple
    return ((a[at : at + rows], b[at : at + rows]) for at in range(0, max(len(a), 1), rows))


def is_equal(a: Tensor, b: Tensor, through: torch.dtype | None = None) -> bool:
    """NaN equals NaN here."""
    start = [(a.reshape(-1)[:64], b.reshape(-1)[:64])] if a.is_contiguous() else []  # most that differ, differ at once
    for x, y in (*start, *chunks(a, b)):
        x = (x.to(through) if through else x).to(y.dtype)
        if not torch.equal(x, y) and not ((x == y) | (x.isnan() & y.isnan())).all():
            return False
    return True


def cast_between(a: Tensor, b: Tensor) -> torch.dtype | None:
    """The dtype to which one of them is the other rounded."""
    if not (a.is_floating_point() and b.is_floating_point()):
        return torch.float32 if is_equal(a.double(), b.double()) else None
    dtypes = dict.fromkeys([coarsest(a.dtype, b.dtype), *NARROW])
    return next((dtype for dtype in dtypes if is_equal(a, b, dtype) or is_equal(b, a, dtype)), None)


def dot(a: Tensor, b: Tensor) -> float:
    """Summed by parts, since one long sum in float32 would lose the digits that tell a factor from rounding."""
    return sum(float((x.float() * y.float()).sum(-1).double().sum()) for x, y in chunks(a, b))


def norm(tensor: Tensor) -> float:
    return math.sqrt(dot(tensor, tensor))


def distance(a: Tensor, b: Tensor) -> float:
    """‖b − a‖, with no third tensor of their size."""
    return math.hypot(*(norm(y.float() - x.float()) for x, y in chunks(a, b)))


def rel_error(a: Tensor, b: Tensor) -> float:
    """‖b − a‖ / ‖a‖."""
    return ratio(distance(a, b), norm(a))


def ratio(moved: float, whole: float) -> float:
    return moved / whole if whole and math.isfinite(moved) else math.inf if moved else 0.0


def correlation(a: Tensor, b: Tensor) -> float:
    a, b = a - a.mean(), b - b.mean()
    return dot(a, b) / (norm(a) * norm(b) or math.inf)


def evenly(count: int, most: int) -> Tensor:
    return torch.linspace(0, count - 1, min(count, most), dtype=torch.float64).round().long()
