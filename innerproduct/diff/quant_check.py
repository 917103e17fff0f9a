"""Whether rounding explains every value of a tensor: a cast, a format's grid, or a grid that the values show.

Every group is held to its bound and every value to its order. Samples serve only to find a grid that is not declared,
and to tell the way of rounding.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import pad

from innerproduct.diff import thresholds as th
from innerproduct.diff.pair import Pair, cast_between, chunks, evenly
from innerproduct.formats.protocol import Grid
from innerproduct.results.comparison import CHANGED, QUANTISED, ROUNDING

Tile = tuple[int, int]
SAMPLED_VALUES = 2**14
# A smaller tensor has too few neighbours to show slight training, so all the pairs within each run are taken.
FEW_VALUES = 2**16
BLOCK_ROWS = 128  # of the formats whose scale serves a square
RANK_SIDE = 448  # some rows and columns of a matrix have its rank, and are quick to take apart


@dataclass(frozen=True)
class Residual:
    level: str = CHANGED
    nearest: bool = False  # every value went to its nearest level
    doubtful: bool = False  # too few values to show a grid: it is quantised only if larger tensors are


@dataclass(frozen=True)
class Rounding:
    """One way in which the two may differ. Both are laid out so that groups lie along the rows."""

    original: Tensor
    rounded: Tensor
    tile: Tile
    grid: Grid | None  # None where it is inferred
    turned: bool
    clipped: Tensor | float = 0  # how much was taken off each of the original's values

    def bounds(self, margin: float) -> tuple[Tensor, Tensor]:
        """For each tile, the largest error, and the largest that is allowed."""
        errors, sizes = _errors_and_sizes(self.original, self.rounded, self.tile)
        if self.grid:
            return errors, margin * self.grid.bound * sizes + self.grid.floor
        shares = (errors / sizes)[errors < th.DAMAGE_BESIDE_TRAINING * sizes]
        usual = shares.kthvalue(max(round(th.INFERRED_FROM * len(shares)), 1)).values if len(shares) else 0
        near = (1, max(th.NEIGHBOURHOOD // self.tile[1], 1))
        loudest = spread_over(tile_max(sizes, near), near, sizes.shape)
        bound = min(th.INFERRED_BOUND * float(usual), th.DAMAGE_BESIDE_TRAINING)
        return errors, bound * sizes.maximum(th.NEIGHBOURS_SHARE * loudest)


def residual(pair: Pair) -> Residual:
    if not pair.same_shape:
        return Residual()
    if pair.settled and (pair.b - pair.a).abs().max() <= 2 * th.FLOAT32_NOISE * pair.a.abs().max():
        return Residual(ROUNDING)
    if pair.within_a_cast and cast_between(pair.a, pair.b):
        return Residual(ROUNDING)
    if pair.fitted and pair.within_a_cast:
        a, b = torch.atleast_2d(pair.a, pair.b)
        errors, sizes = _errors_and_sizes(a, b, (1, th.DAMAGE_RUN))
        if (errors <= th.CAST_BOUND * pair.epsilon * sizes.clamp(min=sizes.median())).all():
            return Residual(ROUNDING)
    found = (_quantised(pair, rounding) for rounding in _roundings(pair) if pair.gap <= th.COARSEST_GRID)
    return next(filter(None, found), Residual())


def allowed_error(pair: Pair) -> Tensor | None:
    """For each value, where rounding explains most of the tensor. None where it does not."""
    a, b = torch.atleast_2d(pair.a, pair.b)
    run = run_of(pair)
    errors, sizes = _errors_and_sizes(a, b, run)
    if _share(errors > (by_cast := pair.epsilon * sizes)) < th.MOST_DAMAGED:
        return spread_over(by_cast, run, a.shape)
    for rounding in _roundings(pair):
        errors, allowed = rounding.bounds(1)
        if _share(errors > allowed) < th.MOST_DAMAGED:
            shape = rounding.original.shape
            rest = rounding.original.where(spread_over(errors > allowed, rounding.tile, shape), rounding.rounded)
            inversions, ties = _inversions_and_ties(rounding.original, rest)
            if (rounding.grid and rounding.grid.compensated) or inversions < th.INVERSIONS_BESIDE_DAMAGE * ties:
                allowed = spread_over(allowed, rounding.tile, shape) + rounding.clipped
                return allowed.T if rounding.turned else allowed.reshape(a.shape)
    return None


def _quantised(pair: Pair, rounding: Rounding) -> Residual | None:
    original, rounded, grid = rounding.original, rounding.rounded, rounding.grid
    if not grid and (pair.gap < th.FINEST_GRID or not _error_is_spread(original, rounded)):
        return None
    errors, allowed = rounding.bounds(th.FITTED_BOUND if pair.fitted else 1)
    if (errors > allowed).any():
        return None
    inversions, ties = _inversions_and_ties(_above_floor(rounding), rounded)
    steps = _Steps.of(_groups(original, th.RUN), _groups(rounded, th.RUN))
    # Ties show the grid's step. A smooth distortion keeps the order too, but makes none.
    coarse_enough = pair.gap <= (steps.ties + steps.splits + 4) / steps.pairs
    nearest = steps.needless < th.NOT_NEAREST or steps.splits > th.ALSO_ROUNDED * steps.pairs
    if inversions <= th.STRAY_INVERSIONS * ties and nearest and coarse_enough:
        if grid or (pair.matrices and ties >= th.FEWEST_TIES):
            return Residual(QUANTISED, nearest=True)
        return None if steps.splits else Residual(QUANTISED, doubtful=True)
    # Some quantisers move a value past its nearest level on purpose, to make up for the error of others.
    loose = pair.fitted and coarse_enough and inversions <= th.FITTED_INVERSIONS * ties > 0
    if grid and grid.compensated:
        # They do so within a row, so no row is far worse than the whole.
        most, sizes = max(th.COMPENSATED_GAP / 2**grid.bits, th.FLOAT8_GAP * (grid.bits == 8)), original.norm(dim=1)
        rows = (rounded - original).norm(dim=1) <= th.BESIDE_PEERS * most * sizes.clamp(min=sizes.median())
        loose = (loose or pair.gap <= most) and bool(rows.all())
    if loose and pair.matrices:
        loose = not low_rank(original, rounded, th.RANK_BESIDE_ROUNDING) and not _columns_are_scaled(original, rounded)
    return Residual(QUANTISED) if loose else None


def _above_floor(rounding: Rounding) -> Tensor:
    """The original, with zeros for each group whose scale is lost in the scales' own rounding, and may change sign."""
    original, floor = rounding.original, rounding.grid.floor if rounding.grid else 0
    if not floor or not (lost := tile_max(original.abs(), rounding.tile) <= floor).any():
        return original
    return original.masked_fill(spread_over(lost, rounding.tile, original.shape), 0)


def _columns_are_scaled(original: Tensor, rounded: Tensor) -> bool:
    """Rounding knows nothing of a value's column. A smoothing scale that was folded into one side only does."""
    if len(original) < th.RUN:
        return False
    rows = evenly(len(original), RANK_SIDE)
    a, error = original[rows].double(), (rounded[rows] - original[rows]).double()
    error -= a * (a * error).sum() / a.square().sum()  # coarse grids shrink every value alike
    explained = (a * error).sum(0).square() / (a.square().sum(0) * error.square().sum(0))
    return bool(explained.nan_to_num(0).median() > th.COLUMN_GAIN)


def _roundings(pair: Pair) -> Iterator[Rounding]:
    """The reference may be the quantised one, or both may be."""
    a, b = torch.atleast_2d(pair.a, pair.b)
    if declared := [grid for grid in pair.grids if grid]:
        grid = max(declared, key=lambda grid: grid.bound)
        tile = max(grid.tile[0] for grid in declared), max(grid.tile[1] for grid in declared)
        bound, floor = sum(grid.bound for grid in declared), sum(grid.floor for grid in declared)
        both = replace(grid, bound=bound, floor=floor, compensated=any(grid.compensated for grid in declared))
        original, rounded = (a, b) if grid is pair.grids[1] else (b, a)
        turned = pair.matrices and tile[0] > tile[1]
        if turned:
            original, rounded, tile = original.T.contiguous(), rounded.T.contiguous(), (tile[1], tile[0])
        rounding = Rounding(original, rounded, tile, both, turned)
        yield _as_clipped(rounding, both) if both.compensated and len(declared) == 1 and not pair.fitted else rounding
    # Quantised values may have been saved again as plain numbers, also from a file that was quantised before.
    for original, rounded, own in ((a, b, pair.grids[1]), (b, a, pair.grids[0])):
        for turned in (False, True) if pair.matrices else (False,):
            x, y = (original.T, rounded.T) if turned else (original, rounded)
            if x.shape[1] % th.RUN and not turned:  # groups run on from one row into the next
                x, y = x.reshape(1, -1), y.reshape(1, -1)
            if not own and (inferred := _inferred_tile(x, y, pair.fitted)):
                yield Rounding(x.contiguous(), y.contiguous(), inferred, None, turned)


def _as_clipped(rounding: Rounding, grid: Grid) -> Rounding:
    """A format's wide bound is for quantisers that compensate. One that kept the order can only have clipped."""
    original, rounded, tile = rounding.original, rounding.rounded, rounding.tile
    steps = _Steps.of(_groups(original, th.RUN), _groups(rounded, th.RUN))
    if steps.inversions >= th.INVERSIONS_BESIDE_DAMAGE * steps.ties:
        return rounding
    least = th.CLIPPED_TO * tile_max(original.abs(), tile)
    low, high = (
        sign * spread_over(tile_max(sign * rounded, tile).maximum(least), tile, original.shape) for sign in (-1, 1)
    )
    within = original.clamp(low, high)
    return replace(rounding, original=within, grid=replace(grid, bound=grid.usual), clipped=(original - within).abs_())


def _inferred_tile(original: Tensor, rounded: Tensor, fitted: bool) -> Tile | None:
    """Rounding keeps the values of a group in order, and those of two groups not. So this is the longest in order."""
    rows, width = original.shape

    def in_order(x: Tensor, y: Tensor) -> bool:
        x, order = x.sort(1)
        return _share(((x.diff() > 0) & (y.gather(1, order).diff() < 0)).any(1)) < th.MOST_DAMAGED

    def groups(length: int) -> tuple[Tensor, Tensor]:
        return _groups(original, length, 4096), _groups(rounded, length, 4096)

    if fitted:
        steps = _Steps.of(*groups(th.RUN))
        return (1, width) if steps.inversions <= th.FITTED_INVERSIONS * steps.ties else None
    if rounded.min() == rounded.max() or not in_order(*groups(th.RUN)):
        return None
    # Fine grids show few inversions, so too long a group may be taken. A power of two still holds whole ones.
    lengths = [width, *(2**power for power in range(14, 2, -1) if 2**power < width)]
    length = next((length for length in lengths if in_order(*groups(length))), width)
    above = evenly(rows - 1, 8)
    pairs = (torch.cat([values[above, :length], values[above + 1, :length]], 1) for values in (original, rounded))
    return (1, length) if rows == 1 or not in_order(*pairs) else (rows if length == width else BLOCK_ROWS, length)


def _groups(values: Tensor, length: int, most: int = SAMPLED_VALUES) -> Tensor:
    """Some whole groups from all over the matrix: [groups, length]."""
    length = min(length, values.shape[1])
    across = values.shape[1] // length
    chosen = evenly(len(values) * across, max(most // length, 8) | 1)
    return values[:, : across * length].unflatten(1, (across, length))[chosen // across, chosen % across]


@dataclass(frozen=True)
class _Steps:
    """Of neighbours, once each run is sorted by the original values: how the rounded values go."""

    pairs: int
    ties: int
    inversions: int
    splits: int  # of equal values
    needless: float  # of the squared error, the share that a neighbour's level would have saved

    @classmethod
    def of(cls, original: Tensor, rounded: Tensor) -> "_Steps":
        original, order = original.sort(1)
        rounded = rounded.gather(1, order)
        rising, step = original.diff() > 0, rounded.diff()
        errors = (torch.stack([rounded, rounded.roll(1, 1), rounded.roll(-1, 1)]) - original).square()
        return cls(
            pairs=max(int(rising.sum()), 1),
            ties=int((rising & (step == 0)).sum()),
            inversions=int((rising & (step < 0)).sum()),
            splits=int((~rising & (step != 0)).sum()),
            needless=1 - float(errors.amin(0).sum() / errors[0].sum()) if errors[0].any() else 0.0,
        )


def _error_is_spread(original: Tensor, rounded: Tensor) -> bool:
    """Clipping and pruning keep the order too, but leave most of the values that are not zero as they were."""
    x, y = _groups(original, th.DAMAGE_RUN), _groups(rounded, th.DAMAGE_RUN)
    errors = (y - x).abs()
    return bool(y.any() and errors[y != 0].median() > th.ERROR_SPREAD * errors.square().mean(1).sqrt().mean())


def _inversions_and_ties(original: Tensor, rounded: Tensor) -> tuple[int, int]:
    """Of all the values, each set beside its neighbour."""
    length = min(th.RUN if original.numel() < FEW_VALUES else 2, original.shape[1])
    width, inversions, ties = original.shape[1] // length * length, 0, 0
    for chunk in chunks(original, rounded):
        x, y = (values[:, :width].unflatten(1, (-1, length)) for values in chunk)
        for apart in range(1, length):
            before, after = x[..., apart:] - x[..., :-apart], y[..., apart:] - y[..., :-apart]
            ties += int(before.count_nonzero()) - int(before.sign_().mul_(after).count_nonzero())
            inversions += int(before.clamp_(max=0).count_nonzero())
    return inversions, ties


def _errors_and_sizes(a: Tensor, b: Tensor, tile: Tile) -> tuple[Tensor, Tensor]:
    """For each tile, max|b − a| and max|a|."""
    parts = [(tile_max((y - x).abs_(), tile), tile_max(x.abs(), tile)) for x, y in chunks(a, b, tile[0])]
    return torch.cat([errors for errors, _ in parts]), torch.cat([sizes for _, sizes in parts])


def run_of(pair: Pair) -> Tile:
    """The tile by which damage is looked for."""
    return 1, th.DAMAGE_RUN if pair.matrices else 1


def tile_max(sizes: Tensor, tile: Tile) -> Tensor:
    """The last tiles may be cut short."""
    rows, columns = min(tile[0], sizes.shape[0]), min(tile[1], sizes.shape[1])
    short = (0, -sizes.shape[1] % columns, 0, -sizes.shape[0] % rows)
    by_row = (pad(sizes, short) if any(short) else sizes).unflatten(1, (-1, columns)).amax(2)
    return by_row.unflatten(0, (-1, rows)).amax(1) if rows > 1 else by_row


def spread_over(tiles: Tensor, tile: Tile, shape: torch.Size) -> Tensor:
    """Each tile's value in each of its places."""
    return tiles[torch.arange(shape[0]) // tile[0]][:, torch.arange(shape[1]) // tile[1]]


def _share(marked: Tensor) -> float:
    return float(marked.sum()) / marked.numel()


def low_rank(a: Tensor, b: Tensor, share: float) -> int | None:
    """The rank of a part of b − a that stands clear of the rest, as a LoRA's does, and has this share of the whole."""
    rows, columns = (evenly(side, RANK_SIDE) for side in a.shape)
    some = (b[rows] - a[rows])[:, columns].double()
    some = some[some.any(1)][:, some.any(0)]
    if min(some.shape) < th.RUN:
        return None
    for axis in (0, 1):  # or a few large rows would pass for a low rank
        some = some / some.norm(dim=axis, keepdim=True)
    squares = torch.linalg.eigvalsh(some @ some.T if len(some) < some.shape[1] else some.T @ some).flip(0)
    squares = squares.clamp(min=float(squares[0]) / 10**9)
    cliffs = (squares[:-1] > th.RANK_CLIFF**2 * squares[1:])[: int(th.LOW_RANK * len(squares))].nonzero()
    rank = int(cliffs[-1]) + 1 if len(cliffs) else 0
    return rank if rank and squares[:rank].sum() >= share * squares.sum() else None
