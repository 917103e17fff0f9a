"""What is left between two tensors once the guesses are taken out: nothing, a cast, quantising, or a change."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from innerproduct.diff.guesses.guess import FLOAT32_NOISE, Pair, evenly
from innerproduct.diff.rank import low_rank
from innerproduct.formats.protocol import Stored
from innerproduct.results.comparison import CHANGED, QUANTISED, ROUNDING

# Every format's groups are a multiple of this long, so the values of such a run share one scale.
RUN = 8
# Quantising to 8 bits moves a matrix by more than this, and a cast to bfloat16 by less.
FINEST_GRID = 0.0025
# Their quantisers may move a value past its nearest level on purpose, to make up for the error of others.
COMPENSATED = re.compile(r"gptq|awq|^int\d|fp8|nvfp4|^IQ[123]|^TQ")
# Their neighbouring values need not share a scale.
UNGROUPED = re.compile(r"gptq|^IQ[123]")
# So few values may happen to hold no tie. Such a tensor is quantised only if larger ones are.
MAYBE_QUANTISED = "maybe quantised"


@dataclass(frozen=True)
class Steps:
    """Of neighbours, once each run is sorted by the original values: how the rounded values go."""

    pairs: int
    ties: int
    zero_ties: int
    inversions: int  # and steps that are too fine for a grid on which their neighbours became 0
    splits: int  # of equal values
    untouched: float
    needless: float  # of the squared error, the share that a neighbour's level would have saved


def remainder(pair: Pair, stored: tuple[Stored, Stored], worked_on: bool) -> str:
    """`worked_on`: arithmetic lies between the two, such as a merge or a fitted factor, so neither is exact."""
    if pair.settled and float((pair.b - pair.a).abs().max()) <= 2 * FLOAT32_NOISE * float(pair.a.abs().max()):
        return ROUNDING
    if worked_on and pair.within_a_cast:
        return ROUNDING
    found = [_quantised(pair, pair.a, pair.b, stored[1], worked_on)]
    if found != [QUANTISED]:  # the reference may be the quantised one
        found.append(_quantised(pair, pair.b, pair.a, stored[0], worked_on))
    return next((level for level in (QUANTISED, MAYBE_QUANTISED) if level in found), CHANGED)


def _quantised(pair: Pair, original: Tensor, rounded: Tensor, stored: Stored, worked_on: bool) -> str | None:
    """Rounding to any grid keeps values in order and makes some equal. Noise and training put them out of order.

    This needs to know no format, so it also knows quantised values that were saved again as plain numbers.
    """
    declared = stored.bits is not None
    if pair.gap > 0.7 or (not declared and pair.gap < FINEST_GRID):
        return None
    loose = worked_on or (declared and bool(COMPENSATED.search(stored.format)))
    within_bits = stored.bits is not None and pair.gap <= max(5 / 2**stored.bits, 0.06 * ("fp8" in stored.format))
    if not declared and original.min() < original.max() and rounded.min() == rounded.max():
        return None  # a fresh norm, before training
    doubtful = False
    for steps in _steps(pair, original, rounded):
        # Ties show the grid's step, and splits that of the original's own.
        coarse_enough = pair.gap <= (steps.ties + steps.zero_ties + steps.splits + 4) / steps.pairs
        nearest = steps.needless < 0.05 or steps.splits > 0.01 * steps.pairs  # unless both were rounded
        # Clipping keeps the order too, but leaves most values as they were.
        if not steps.inversions and nearest and coarse_enough and (declared or steps.untouched < 0.7):
            if declared or (pair.matrices and steps.ties >= 3):
                return QUANTISED
            doubtful = doubtful or not steps.splits
        if loose and coarse_enough and steps.inversions <= 0.6 * steps.ties > 0 and (declared or worked_on):
            within_bits, worked_on = True, True
    if within_bits and (worked_on or UNGROUPED.search(stored.format)):
        return None if pair.matrices and low_rank(rounded - original) else QUANTISED
    return MAYBE_QUANTISED if doubtful else None


def _steps(pair: Pair, original: Tensor, rounded: Tensor) -> Iterator[Steps]:
    """For each way in which a quantiser may have run through the tensor: along rows, along columns, or straight on."""
    for axis in (0, 1) if pair.matrices else ():
        moves = pair.sums[axis].dd
        lines = torch.cat([evenly(len(moves), 32), moves.topk(min(8, len(moves))).indices]).unique()
        a, b = (tensor.movedim(axis, 0)[lines, :512] for tensor in (original, rounded))
        length = min(RUN, a.shape[1])
        a, b = (one[:, : one.shape[1] // length * length].reshape(-1, length) for one in (a, b))
        glance = _count(a[:256], b[:256])
        if len(a) <= 256 or glance.inversions < glance.ties + 20:
            yield _count(a, b) if len(a) > 256 else glance
    if count := min(original.numel() // RUN * RUN, 2**14) if not pair.matrices or original.shape[1] % RUN else 0:
        yield _count(*(one.flatten()[:count].view(-1, RUN) for one in (original, rounded)))


def _count(original: Tensor, rounded: Tensor) -> Steps:
    original, order = original.sort(1)
    rounded = rounded.gather(1, order)
    rising, step, zero = original.diff() > 0, rounded.diff(), rounded[:, 1:] == 0
    ties = rising & (step == 0)
    pruned = (step > 0) & (step < (original * (rounded == 0)).abs().amax(1, keepdim=True))
    kept = original == rounded  # some quantisers leave outliers off the grid
    wrong = ((step < 0) | pruned) & rising & ~(kept[:, 1:] ^ kept[:, :-1])
    untouched = float(kept.sum() / (rounded != 0).sum().clamp(min=1))
    counts = (int(one.sum()) for one in (ties & ~zero, ties & zero, wrong, ~rising & (step != 0)))
    levels = rounded.masked_fill(kept, torch.inf)
    errors = (torch.stack([rounded, levels.roll(1, 1), levels.roll(-1, 1)]) - original).square()
    needless = 1 - float(errors.amin(0).sum() / errors[0].sum()) if errors[0].any() else 0.0
    return Steps(max(int(rising.sum()), 1), *counts, untouched, needless)  # type: ignore[call-arg]
