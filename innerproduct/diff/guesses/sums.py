"""The sums that every guess starts from, taken in one pass. Most tensors need nothing more."""

from dataclasses import dataclass

import torch
from torch import Tensor

from innerproduct.probe.tolerance import CHUNK_VALUES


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


def sums_of(a: Tensor, b: Tensor) -> tuple[Sums, Sums]:
    """By row, and by column. A vector is one row."""
    a, b = torch.atleast_2d(a, b)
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
