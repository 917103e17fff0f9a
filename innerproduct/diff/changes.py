"""In what way one tensor differs from the reference's."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from innerproduct.probe.tolerance import CHUNK_VALUES, coarsest
from innerproduct.text import dtype_name

NARROW = (torch.bfloat16, torch.float16)


@dataclass(frozen=True)
class Change:
    change: str
    relative: float | None = None  # ‖b − a‖ / ‖a‖
    detail: str = ""
    rounded_to: torch.dtype | None = None


@dataclass(frozen=True)
class _Sums:
    aa: float
    bb: float
    ab: float
    gap: float  # ‖b − a‖²


def classify(a: Tensor, b: Tensor) -> Change:
    if a.shape != b.shape:
        if a.ndim >= 2 and a.mT.shape == b.shape and same_but_for_rounding(a.mT, b):
            return Change("transposed", None, f"{list(a.shape)} became {list(b.shape)}")
        rows = min(len(a), len(b)) if a.ndim == b.ndim > 0 and a.shape[1:] == b.shape[1:] else 0
        kept = f", and the first {rows:,} rows are kept" if rows and same_but_for_rounding(a[:rows], b[:rows]) else ""
        return Change("reshaped", None, f"{list(a.shape)} became {list(b.shape)}{kept}")
    if a.dtype == b.dtype and _equal(a, b):
        return Change("identical", 0.0)
    sums = _sums(a, b, torch.float32)
    if not sums.ab**2 < 0.9999 * sums.aa * sums.bb < math.inf:  # perhaps a factor, which needs every digit
        sums = _sums(a, b, torch.float64)
    relative = math.sqrt(sums.gap / sums.aa) if sums.aa else None
    if rounded_to := same_but_for_rounding(a, b):
        before, after, through = map(dtype_name, (a.dtype, b.dtype, rounded_to))
        how = f"{before} to {after}" if before != after else f"rounded through {through}"
        return Change("cast", relative, how, rounded_to)
    if not math.isfinite(sums.gap):
        return Change("changed", None, "not all its values are finite")
    if a.ndim >= 1 and math.isclose(sums.aa, sums.bb, rel_tol=0.02):  # moving numbers about keeps their total
        if a.ndim >= 2 and a.mT.shape == b.shape and same_but_for_rounding(a.mT, b):
            return Change("transposed", relative)
        if order := _reordering(a, b):
            return Change("permuted", relative, order)
    if sums.aa and a.is_floating_point() and b.is_floating_point() and (factor := _factor(a, b, sums)):
        return Change("scaled", relative, f"by {factor:.5g}")
    return Change("changed", relative, "" if sums.aa else "it was all zeros")


def chunks(a: Tensor, b: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    a, b = torch.atleast_1d(a, b)
    rows = max(CHUNK_VALUES * len(a) // max(a.numel(), 1), 1)
    return ((a[at : at + rows], b[at : at + rows]) for at in range(0, max(len(a), 1), rows))


def _equal(a: Tensor, b: Tensor, through: torch.dtype | None = None) -> bool:
    """NaN equals NaN here."""
    start = [(a.reshape(-1)[:64], b.reshape(-1)[:64])] if a.is_contiguous() else []  # most that differ, differ at once
    for x, y in itertools.chain(start, chunks(a, b)):
        x = (x.to(through) if through else x).to(y.dtype)
        if not torch.equal(x, y) and not ((x == y) | (x.isnan() & y.isnan())).all():
            return False
    return True


def _roundings(a: Tensor, b: Tensor) -> list[torch.dtype]:
    """The dtypes through which one may have become the other."""
    return list(dict.fromkeys([coarsest(a.dtype, b.dtype), *NARROW]))


def same_but_for_rounding(a: Tensor, b: Tensor) -> torch.dtype | None:
    """The dtype to which one of them is the other rounded."""
    if not (a.is_floating_point() and b.is_floating_point()):
        return torch.float32 if _equal(a.double(), b.double()) else None
    for dtype in _roundings(a, b):
        if _equal(a, b, dtype) or _equal(b, a, dtype):
            return dtype
    return None


def _sums(a: Tensor, b: Tensor, dtype: torch.dtype) -> _Sums:
    totals = torch.zeros(4, dtype=torch.float64)
    for x, y in chunks(a, b):
        x, y = x.to(dtype).flatten(), y.to(dtype).flatten()
        moved = y - x
        totals += torch.stack([x @ x, y @ y, x @ y, moved @ moved])
    return _Sums(*totals.tolist())


def _factor(a: Tensor, b: Tensor, sums: _Sums) -> float | None:
    """Every value must fit. A factor that rounding alone could explain is a small change, not a scaling."""
    factor, precision = sums.ab / sums.aa, torch.finfo(coarsest(a.dtype, b.dtype))
    if abs(factor - 1) <= precision.eps / 2 or not factor:
        return None
    if sums.ab**2 < 0.9999 * sums.aa * sums.bb and precision.eps < 0.01:
        return None
    for x, y in chunks(a, b):
        expected = x.double() * factor
        if ((y.double() - expected).abs() > precision.eps * (expected.abs() + precision.tiny)).any():
            return None
    return factor


def _reordering(a: Tensor, b: Tensor) -> str | None:
    """Rows first, then columns, then for a stack of matrices the rows within each."""
    last = a.ndim - 1
    roundings = _roundings(a, b) if a.is_floating_point() else [a.dtype]
    possible = [dtype for dtype in roundings if _same_ends(a, b, dtype) and _same_bit_total(a, b, dtype)]
    for axis in dict.fromkeys([0, last, max(last - 1, 0)]):
        for dtype in possible:
            first, second = _fingerprints(a, axis, dtype), _fingerprints(b, axis, dtype)
            if not torch.equal(first, second) and torch.equal(first.sort().values, second.sort().values):
                what = "values" if a.ndim == 1 else "columns" if axis == last else "rows"
                heads = interleaved_heads(first, second)
                rotary = (
                    f": the rotary interleaving of q or k, in {heads} heads of {len(first) // heads}" if heads else ""
                )
                return f"same {what} in another order{rotary}"
    return None


def _same_ends(a: Tensor, b: Tensor, dtype: torch.dtype) -> bool:
    """A quicker test still."""
    return a.element_size() == 1 or all(end(a).to(dtype) == end(b).to(dtype) for end in (torch.amax, torch.amin))


def _same_bit_total(a: Tensor, b: Tensor, dtype: torch.dtype) -> bool:
    """A quick test that any reordering passes."""
    differences = (_bits(x, dtype) - _bits(y, dtype) for x, y in chunks(a, b))
    return sum(int(difference.sum(dtype=torch.int32)) for difference in differences) % 2**32 == 0


def _bits(values: Tensor, dtype: torch.dtype) -> Tensor:
    return (values.to(dtype).float() + 0.0).contiguous().view(torch.int32)  # adding 0 turns -0 into 0


def _fingerprints(tensor: Tensor, axis: int, dtype: torch.dtype) -> Tensor:
    """A 64-bit hash of each slice along the axis. Integer sums wrap round exactly, whatever their order."""
    slices = tensor.movedim(axis, 0)
    size = slices[0].numel()
    mixers = torch.randint(2**62, (size,), generator=torch.Generator().manual_seed(0)) * 2 + 1
    hashes = []
    for chunk in slices.split(max(CHUNK_VALUES // size, 1)):
        hashes.append((_bits(chunk, dtype).reshape(len(chunk), size).long() * mixers).sum(1))
    return torch.cat(hashes)


def interleaved_heads(first: Tensor, second: Tensor) -> int | None:
    """Rotary embeddings pair a head's rows either as neighbours or as halves. Converting reorders them so."""
    rows = len(first)
    for size in (size for size in range(4, rows + 1, 2) if rows % size == 0):
        order = torch.arange(rows).view(-1, size // 2, 2).mT.flatten()
        if torch.equal(first[order], second) or torch.equal(second[order], first):
            return rows // size
    return None
