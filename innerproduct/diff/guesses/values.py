"""The right values in the right places, with something added or multiplied."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from innerproduct.diff.guesses.guess import HALVED, Guess, Pair, Weight, dot, evenly, gap

# In fewer values than this, any change looks like a factor.
FEWEST = 4
# Quantisers' groups are a multiple of this long.
GROUP = 16


def offset(pair: Pair) -> Iterator[Guess]:
    if not pair.same_shape or pair.a.numel() < FEWEST:
        return
    amount = float(pair.b.mean() - pair.a.mean())
    if pair.a.ndim == 1 and pair.a.min() == pair.a.max() != 0 and abs(abs(amount) - 1) > 0.05:
        return  # of equal values, an offset is also a factor, and only an offset of 1 is the likelier
    moved = pair.moved / math.sqrt(pair.a.numel())
    # A quantiser's zero points, if off by one, move each group by its own step. Training never shifts a matrix so.
    shifted = pair.matrices and pair.a.numel() >= 256 and amount**2 > 0.6 * moved**2
    if shifted or amount**2 > 0.9 * moved**2:
        # An optimiser's steps can move every gain by the same small amount.
        clear = shifted or (abs(amount) > 0.25 and amount**2 > 0.96 * moved**2)
        weight = Weight.FAULT if clear else Weight.FAINT
        how = f"is {{}} too {'high' if amount > 0 else 'low'}"
        yield Guess("offset", how, lambda a, _: a + amount, lambda _, b: b - amount, abs(amount), weight)


def scaled(pair: Pair) -> Iterator[Guess]:
    if not pair.same_shape or pair.a.numel() < FEWEST or not (whole := float(pair.sums[0].aa.sum())):
        return
    factor = 1 + float(pair.sums[0].ad.sum()) / whole
    if not factor or not math.isfinite(factor) or abs(factor - 1) < 0.15 * min(pair.gap, 1):
        return
    far, left = math.log(factor) if factor > 0 else math.inf, gap(pair.b, pair.a * factor)
    # Rounding to the nearest level shrinks a matrix by about the square of its error.
    beyond_rounding = max(0.02, 0.3 * left + 1.5 * left**2, 6 * left / math.sqrt(pair.a.numel()))
    if left < HALVED and (abs(far) > beyond_rounding or left < 0.05 * abs(far)):
        # Weight decay scales too, and training grows or shrinks a norm's gains together.
        beyond_training = max(0.1, 2.5 * left) if pair.matrices else max(0.25, 5 * left)
        weight = Weight.FAULT if abs(far) > beyond_training else Weight.FAINT
        yield Guess("scaled", "is scaled by {}", lambda a, _: a * factor, lambda _, b: b / factor, factor, weight)


def channels_scaled(pair: Pair) -> Iterator[Guess]:
    """A factor for each row or column: a folded norm, AWQ's scales, or one part of a fused matrix."""
    if not pair.matrices or pair.gap == math.inf:
        return
    least = 0 if pair.folded else 0.25  # of the squared gap, the share that the factors must explain
    at_most = sum(float((one.ad**2 / one.aa).nan_to_num(0, 0).sum()) for one in pair.sums)
    if at_most < max(least, 2 / max(pair.a.shape)) * pair.moved**2:
        return
    squares, products, whole = pair.a * pair.a, pair.a * pair.b, dot(pair.b, pair.b)
    for what, by_row, by_column in (("rows", True, False), ("columns", False, True), ("rows and columns", True, True)):
        rows, columns = torch.ones(len(pair.a)), torch.ones(pair.a.shape[1])
        for turn in range(16 if by_row and by_column else 1):  # least squares, one side at a time
            rows = _ratio(products @ columns, squares @ columns**2) if by_row else rows
            columns = _ratio(rows @ products, rows**2 @ squares) if by_column else columns
            left = math.sqrt(max(1 - float((rows @ products).double() @ columns.double()) / whole, 0))
            if turn and left > 0.95 * pair.gap:
                break
        by_chance = (by_row * len(rows) + by_column * len(columns)) / pair.a.numel()
        if left < HALVED and 1 - (left / pair.gap) ** 2 > max(3 * by_chance, least):
            yield _scaling(rows, columns, what, clear=left < HALVED * pair.gap)


def groups_scaled(pair: Pair) -> Iterator[Guess]:
    """A quantiser's codes with the wrong scales, as when those were laid out the other way round."""
    if not pair.matrices or pair.a.shape[1] % GROUP or not 0.02 < pair.gap < math.inf:
        return
    a, b = (one[evenly(len(one), 32)].reshape(-1, GROUP) for one in (pair.a, pair.b))
    factors = _by_group(a, b)
    # By medians, since clipping a few outliers also scales their groups, and coarse rounding shrinks them all.
    left, before = ((b - a * one).square().sum(1) for one in (factors, factors.median()))
    if len(a) >= 32 and (left / before).nan_to_num(1, 1).median() < 0.7 and gap(b, a * factors) < HALVED:

        def apply(a: Tensor, b: Tensor) -> Tensor:
            return a * _by_group(a, b)

        def undo(a: Tensor, b: Tensor) -> Tensor:
            factors = _by_group(a, b)
            return torch.where(factors.abs() > 0.01, b / factors, a)

        yield Guess("scaled", "has a wrong scale for each group of weights", apply, undo)


def _by_group(a: Tensor, b: Tensor) -> Tensor:
    x, y = a.reshape(-1, GROUP), b.reshape(-1, GROUP)
    return _ratio((x * y).sum(1), (x * x).sum(1)).repeat_interleave(GROUP).view(a.shape)


def _ratio(above: Tensor, below: Tensor) -> Tensor:
    return torch.where(below > 0, above / below, 1)


def _scaling(rows: Tensor, columns: Tensor, what: str, clear: bool) -> Guess:
    def undo(a: Tensor, b: Tensor) -> Tensor:
        factors = rows[:, None] * columns
        return torch.where(factors.abs() > 0.01, b / factors, a)

    # Some kinds of fine-tuning learn just such factors, near 1.
    unlike = [one / one.abs().median() for one in (rows, columns)]
    large = any(((one < 0.75) | (one > 1.33)).float().mean() > 0.05 or one.abs().max() > 4 for one in unlike)
    weight = Weight.FAULT if clear and large else Weight.REWRITE
    how = f"has its {what} scaled, each by its own factor"
    return Guess("scaled", how, lambda a, _: rows[:, None] * a * columns, undo, weight=weight)
