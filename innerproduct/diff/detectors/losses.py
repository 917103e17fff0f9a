"""Values that are gone. They are undone by taking the reference's."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from innerproduct.diff import thresholds as th
from innerproduct.diff.pair import Edit, Pair, correlation
from innerproduct.diff.quant_check import allowed_error, run_of, spread_over, tile_max

UNRELATED = Edit("replaced", "has values unrelated to the reference's")
NOT_FINITE = Edit("not-finite", "has values that are not finite")


def constant(pair: Pair) -> Iterator[Edit]:
    """As a fresh norm or bias is. Asked first, since an offset or a factor would half explain it."""
    a, b = pair.a, pair.b
    if (b.ndim == 1 or pair.gap > th.FAR) and (value := float(b.min())) == b.max():
        if not value:
            yield Edit("zeroed", "is all zeros")
        elif a.numel() >= 4 and a.min() < a.max():
            yield Edit("replaced", "is {} throughout", value=value)


def zeroed(pair: Pair) -> Iterator[Edit]:
    a, b = pair.a, pair.b
    restored = (lambda a, b: a.where(b != 0, 0)), (lambda a, b: b.where(b != 0, a))
    if a.ndim == 1 and ((b == 0) & (a.abs() > a.abs().median())).float().mean() > th.PARTLY_ZERO:
        yield Edit("zeroed", "is partly zeros", *restored)
    for axis, lines in enumerate(("rows", "columns")) if pair.matrices else ():
        if not (pair.sums[axis].bb < pair.sums[axis].aa / 100).any():
            continue
        lost = ~b.any(1 - axis)
        if lost.any() and not _by_chance(b.movedim(axis, 0)[~lost], len(lost), b.shape[1 - axis]):
            sizes = a.norm(dim=1 - axis)
            # Quantising may round a row to nothing that is faint, or no larger than its neighbours' errors.
            errors = torch.max_pool1d(pair.sums[axis].dd.masked_fill(lost, 0)[None], 17, 1, 8)[0]
            felt = lost & (sizes > sizes.median() / 2) & (sizes**2 > 2 * errors)
            if (felt if axis or pair.tokens is None else felt & pair.tokens).any():
                place = _span(lost, lines, 0 if axis else pair.first_row)
                yield Edit("zeroed", f"has {lines} of zeros", *restored, place=place)


def replaced(pair: Pair) -> Iterator[Edit]:
    """A vector that merely looks unrelated is judged later, beside its peers: training can redraw a small one."""
    a, b = pair.a, pair.b
    if not pair.matrices or not pair.sums[0].aa.any():  # whatever is learnt from a start at zero is unlike it
        return
    # One huge value hides every likeness, so the correlation is of the signs too.
    if pair.gap > th.FAR and correlation(a, b) < th.UNRELATED and correlation(a.sign(), b.sign()) < th.UNRELATED:
        yield UNRELATED
    for axis, lines in enumerate(("rows", "columns")):
        far, least = pair.far(axis), th.LINES_LOST / (1 if axis else pair.share)
        if far.float().mean() >= least and a.shape[1 - axis] >= 2 * th.RUN:
            cosines = torch.cosine_similarity(a - a.mean(0), b - a.mean(0), dim=1 - axis)
            sizes = a.norm(dim=1 - axis)
            lost = far & (cosines < th.UNRELATED) & (sizes > sizes.median() / 2)
            if lost.float().mean() >= least and lost.sum() > th.LOST_AMONG_FAR * far.sum():
                place = _span(lost, lines, 0 if axis else pair.first_row)
                yield _restoring("replaced", f"has {lines} of unrelated values", place, far.unsqueeze(1 - axis))


def damaged(pair: Pair) -> Iterator[Edit]:
    """Values far outside what the rest of the tensor allows, whether that was cast, quantised or trained."""
    a, b = torch.atleast_2d(pair.a, pair.b)
    run = run_of(pair)
    errors, largest = (b - a).abs_(), tile_max(a.abs(), run)
    worst, sizes = tile_max(errors, run), largest.clamp(min=largest.median())
    if not (beyond := worst > th.DAMAGE_BESIDE_ROUNDING * sizes).any():
        return
    far, zero = worst > th.DAMAGE_BESIDE_TRAINING * sizes, zero_runs(pair)
    gross = zero | (worst > (th.FAR_GROWN + 1) * largest.max())
    usual = worst.median(0).values.maximum(worst.median(1, keepdim=True).values)
    hit = far & (worst > th.STANDS_OUT * usual)
    hit, wrong = (
        gross | (hit & (hit.sum() >= th.FEWEST_RUNS)),
        errors > th.DAMAGE_BESIDE_ROUNDING * spread_over(sizes, run, a.shape),
    )
    if (allowed := allowed_error(pair)) is not None:
        outside = errors > th.FAR_OUTSIDE * allowed
        off = tile_max(outside.float(), run)
        # Whole lines may have been trained while the others were not, as by an adapter on part of a fused matrix.
        lines = (off.mean(0) > th.MOST_DAMAGED) | (off.mean(1, keepdim=True) > th.MOST_DAMAGED)
        hit, wrong = hit | ((off > 0) & (far.where(lines, beyond) if pair.matrices else beyond)), wrong | outside
    if pair.tokens is not None and pair.matrices:  # a few tokens may have been trained, or started afresh
        hit &= (gross | (beyond.float().mean(1, keepdim=True) < th.MOST_DAMAGED)) & pair.tokens[:, None]
    if not hit.any() or hit.float().mean() >= th.MOST_DAMAGED:
        return
    runs = spread_over(hit, run, a.shape)
    wrong = runs & (wrong | (spread_over(zero, run, a.shape) & (a != 0)))
    if not wrong.any():
        return
    what = "zeros" if not b[wrong].any() else "values far outside what the others allow"
    if pair.matrices:
        place = f"{_span(wrong.any(1), 'rows', pair.first_row)} and {_span(wrong.any(0), 'columns')}"
    else:
        place = _span(wrong[0], "places")
    box = _filled(runs.any(1))[:, None] & _filled(runs.any(0))
    # Where most of a rectangle is hit, so is the rest of it, if too faintly to show.
    lost = box if runs.sum() > th.MOST_DAMAGED * box.sum() else runs
    yield _restoring("damaged", f"has {what}", place, lost.view(pair.a.shape))


def zero_runs(pair: Pair) -> Tensor:
    """Those that were not faint. No training makes them, and no quantiser that keeps two bits."""
    a, b = torch.atleast_2d(pair.a, pair.b)
    zero = tile_max(b.abs(), run := run_of(pair)) == 0
    if not (pair.matrices and zero.any()) or _by_chance(b[~spread_over(zero, run, b.shape)], zero.numel(), run[1]):
        return torch.zeros_like(zero)
    largest = tile_max(a.abs(), run)
    return zero & (largest > largest.median() / 2)


def _by_chance(others: Tensor, tries: int, length: int) -> bool:
    """Pruning, or a very coarse grid, leaves so many zeros that a whole line of them is no surprise."""
    return tries * float((others == 0).float().mean()) ** (length / 4) >= th.ZEROS_BY_CHANCE


def _filled(marked: Tensor) -> Tensor:
    """From the first that is marked to the last."""
    return (marked.cumsum(0) > 0) & (marked.flip(0).cumsum(0).flip(0) > 0)


def _span(marked: Tensor, lines: str, start: int = 0) -> str:
    places = marked.nonzero()[:, 0] + start
    first, last = int(places[0]), int(places[-1])
    if first == last:
        return f"{lines.removesuffix('s')} {first:,}"
    some = "" if len(places) > th.MOST * (last - first + 1) else f"{len(places):,} of "
    return f"{some}{lines} {first:,} to {last:,}"


def _restoring(kind: str, how: str, place: str, lost: Tensor) -> Edit:
    packed, shape = np.packbits(lost.numpy()), lost.shape  # an edit outlives its tensors, so it must be far smaller

    def mixed(inside: Tensor, outside: Tensor) -> Tensor:
        return inside.where(torch.from_numpy(np.unpackbits(packed, count=shape.numel())).view(shape).bool(), outside)

    return Edit(kind, how, lambda a, b: mixed(b, a), mixed, place=place)
