"""The right values in the right places, with something added or multiplied."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from innerproduct.diff import thresholds as th
from innerproduct.diff.pair import Edit, Pair, dot, evenly, norm, rel_error
from innerproduct.diff.verdict import Severity

FEWEST = 4  # in fewer values, any change looks like a factor
GROUP = 16  # quantisers' groups are a multiple of this long
NEWTON_STEPS, FIT_TURNS = 5, 16


def offset(pair: Pair) -> Iterator[Edit]:
    if not pair.same_shape or pair.a.numel() < FEWEST:
        return
    amount = float(pair.b.mean() - pair.a.mean())
    if pair.a.ndim == 1 and pair.a.min() == pair.a.max() != 0 and abs(abs(amount) - 1) > th.SAME_VALUE / 2:
        return  # of equal values, an offset is also a factor, and only an offset of 1 is the likelier
    share = amount**2 * pair.a.numel() / pair.moved**2
    # A quantiser's zero points, if off by one, move each group by its own step.
    shifted = pair.matrices and pair.a.numel() >= GROUP**2 and share > th.MATRIX_SHIFTED
    if shifted or share > th.VECTOR_SHIFTED:
        clear = shifted or (abs(amount) > th.TRAINED_OFFSET and share > th.VECTOR_CLEARLY_SHIFTED)
        how = f"is {{}} too {'high' if amount > 0 else 'low'}"
        yield Edit("offset", how, lambda a, _: a + amount, lambda _, b: b - amount, _severity(clear), abs(amount))


def scaled(pair: Pair) -> Iterator[Edit]:
    if not pair.same_shape or pair.a.numel() < FEWEST or not (whole := float(pair.sums[0].aa.sum())):
        return
    factor = 1 + float(pair.sums[0].ad.sum()) / whole
    if not factor or not math.isfinite(factor) or abs(factor - 1) < th.SHRINKAGE[0] / 2 * min(pair.gap, 1):
        return
    far, left = abs(math.log(factor)) if factor > 0 else math.inf, rel_error(pair.b, pair.a * factor)
    shrinkage = th.SHRINKAGE[0] * left + th.SHRINKAGE[1] * left**2
    by_rounding = max(th.FAINTEST_FACTOR, shrinkage, th.FIT_ERRORS * left / math.sqrt(pair.a.numel()))
    if left < th.HALVED and (far > by_rounding or left < th.EXACT_FACTOR * far):
        least, times = th.DECAY_OF_MATRIX if pair.matrices else th.DECAY_OF_VECTOR
        severity, change = _severity(far > max(least, times * left)), ("scaled", f"by {factor:.5g}")
        apply, undo = (lambda a, _: a * factor), (lambda _, b: b / factor)
        yield Edit("scaled", "is scaled by {}", apply, undo, severity, factor, change=change)


def channels_scaled(pair: Pair) -> Iterator[Edit]:
    """A factor for each row or column: a folded norm, AWQ's scales, or one part of a fused matrix."""
    if not pair.matrices or pair.gap == math.inf:
        return
    least = 0 if pair.folded else th.CHANNELS_EXPLAIN
    at_most = sum(float((sums.ad**2 / sums.aa).nan_to_num(0, 0).sum()) for sums in pair.sums)
    if at_most < max(least, 2 / max(pair.a.shape)) * pair.moved**2:
        return
    squares, products = pair.a * pair.a, pair.a * pair.b
    for lines, by_row, by_column in (("rows", True, False), ("columns", False, True), ("rows and columns", True, True)):
        rows, columns = torch.ones(len(pair.a)), torch.ones(pair.a.shape[1])
        for turn in range(FIT_TURNS if by_row and by_column else 1):  # least squares, one side at a time
            rows = _divided(products @ columns, squares @ columns**2) if by_row else rows
            columns = _divided(rows @ products, rows**2 @ squares) if by_column else columns
            left = math.sqrt(max(1 - float((rows @ products).double() @ columns.double()) / pair.size**2, 0))
            if turn and left > (1 - th.SAME_VALUE / 2) * pair.gap:
                break
        by_chance = (by_row * len(rows) + by_column * len(columns)) / pair.a.numel()
        if left < th.HALVED and 1 - (left / pair.gap) ** 2 > max(th.BEYOND_CHANCE * by_chance, least):
            yield _scaling(rows, columns, lines, clear=left < th.HALVED * pair.gap)


def groups_scaled(pair: Pair) -> Iterator[Edit]:
    """A quantiser's codes with the wrong scales, as when those were laid out the other way round."""
    if not pair.matrices or pair.a.shape[1] % GROUP or not th.FAINTEST_FACTOR < pair.gap < math.inf:
        return
    a, b = (values[evenly(len(values), 32)].reshape(-1, GROUP) for values in (pair.a, pair.b))
    factors = _by_group(a, b)
    # By medians, since clipping a few outliers also scales their groups, and coarse rounding shrinks them all.
    left, before = ((b - a * factor).square().sum(1) for factor in (factors, factors.median()))
    explains = (left / before).nan_to_num(1, 1).median() < th.CLEARLY_LESS and rel_error(b, a * factors) < th.HALVED
    if len(a) >= 32 and explains:
        apply, undo = (lambda a, b: a * _by_group(a, b)), (lambda a, b: _unscaled(a, b, _by_group(a, b)))
        yield Edit("scaled", "has a wrong scale for each group of weights", apply, undo)


def update_scaled(pair: Pair) -> Iterator[Edit]:
    """An adapter against its merge. A wrong alpha, or a merge done twice or never, scales the update."""
    merged_at, adapter_first = pair.merged_at, pair.adapter_first
    if merged_at is None or not pair.same_shape:
        return
    merge, scale, error = pair.b if adapter_first else pair.a, 1.0, 0.0
    for _ in range(NEWTON_STEPS):  # LoRA's merge is a straight line in the scale, and DoRA's nearly so
        here = merged_at(scale)
        slope = 10 * (merged_at(scale + 1 / 10) - here)
        if here.shape != merge.shape or not (whole := dot(slope, slope)):
            return
        step = dot(slope, merge - here) / whole
        scale, error = scale + step, norm(merge - here - step * slope) / math.sqrt(whole * merge.numel())
        if abs(step) < max(th.SAME_SETTING, error):
            break
    unsure = max(th.FAINTEST_FACTOR, th.FIT_ERRORS * error)
    if abs(scale - 1) < unsure or (abs(scale) < unsure and not adapter_first):
        return
    scale = 0 if abs(scale) < unsure else scale

    def shift() -> Tensor:
        return (merged_at(scale) - merged_at(1)) * (1 if adapter_first else -1)

    how = "has the adapter's update at {} times its size" if scale else "has none of the adapter's update"
    factor = scale if adapter_first else 1 / scale
    yield Edit("scaled", how, lambda a, _: a + shift(), lambda _, b: b - shift(), Severity.UNLESS_TRAINED, factor)


def _severity(clear: bool) -> Severity:
    return Severity.FAULT if clear else Severity.UNLESS_TRAINED


def _by_group(a: Tensor, b: Tensor) -> Tensor:
    x, y = a.reshape(-1, GROUP), b.reshape(-1, GROUP)
    return _divided((x * y).sum(1), (x * x).sum(1)).repeat_interleave(GROUP).view(a.shape)


def _divided(above: Tensor, below: Tensor) -> Tensor:
    return torch.where(below > 0, above / below, 1)


def _unscaled(a: Tensor, b: Tensor, factors: Tensor) -> Tensor:
    return torch.where(factors.abs() > th.NO_FACTOR, b / factors, a)


def _scaling(rows: Tensor, columns: Tensor, lines: str, clear: bool) -> Edit:
    def is_large(factors: Tensor) -> bool:
        unlike = factors / factors.abs().median()
        outside = (unlike < 1 / th.LEARNT_FACTOR) | (unlike > th.LEARNT_FACTOR)
        return bool(outside.float().mean() > th.LINES_LOST or unlike.abs().max() > th.FAR_GROWN)

    return Edit(
        "scaled",
        f"has its {lines} scaled, each by its own factor",
        lambda a, _: rows[:, None] * a * columns,
        lambda a, b: _unscaled(a, b, rows[:, None] * columns),
        Severity.FAULT if clear and (is_large(rows) or is_large(columns)) else Severity.UNEXPLAINED,
        factors=(rows, columns),
    )
