"""The right values in the wrong places."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor

from innerproduct.diff import thresholds as th
from innerproduct.diff.pair import Edit, Pair, cast_between, correlation, evenly, norm, rel_error

SHARDS = (2, 3, 4, 6, 8, 16)
SKETCH = 96
SAMPLED_ROWS, SAMPLED_VALUES = 48, 4093


def transposed(pair: Pair) -> Iterator[Edit]:
    if not _may_be_laid_out_anew(pair):
        return
    a, b = tuple(pair.a.shape), tuple(pair.b.shape)
    if b == a[::-1]:
        change = "transposed", "" if a == b else f"{list(a)} became {list(b)}"
        yield from _exchanging(pair, Edit("transposed", "is transposed", change=change), a)
    elif b == a:
        for sides in (a, a[::-1]):
            yield from _exchanging(pair, Edit("transposed", "is transposed, and then reshaped to its old shape"), sides)
    if b != a:
        yield from _exchanging(pair, Edit("shape", "has its values in another shape"), (1, pair.a.numel()))


def joined_wrongly(pair: Pair) -> Iterator[Edit]:
    """Tensor-parallel shards, cut along one axis and joined along the other, perhaps while the matrix lay turned."""
    for turned, count in itertools.product((False, True), SHARDS) if _may_be_laid_out_anew(pair) else ():
        rows, columns = pair.a.shape[::-1] if turned else pair.a.shape
        edit = Edit("reordered", f"is made of {count} shards that were joined along the wrong axis")
        if rows % count == 0:
            yield from _exchanging(pair, edit, (count, rows // count, columns), turned)
        if columns % count == 0:
            yield from _exchanging(pair, edit, (rows, count, columns // count), turned)


def part_transposed(pair: Pair) -> Iterator[Edit]:
    """Square parts of a fused matrix, such as the q of q, k and v."""
    if not pair.matrices or pair.gap < th.FAR / 2 or pair.tokens is not None or pair.share < 1:
        return
    side = min(pair.a.shape)
    axis = int(pair.a.shape[1] > side)
    starts = [
        start
        for start in range(0, pair.a.shape[axis] - side + 1, side)
        for a, b in [(pair.a.narrow(axis, start, side), pair.b.narrow(axis, start, side))]
        if rel_error(b, a.T) < th.HALVED * min(rel_error(b, a), 1)
    ]

    def turn(tensor: Tensor) -> Tensor:
        turned = tensor.clone()
        for start in starts:
            turned.narrow(axis, start, side).copy_(tensor.narrow(axis, start, side).T)
        return turned

    if starts and pair.a.shape[axis] > side:
        yield Edit("transposed", "has a square part transposed", lambda a, _: turn(a), lambda _, b: turn(b))


def rows_moved(pair: Pair) -> Iterator[Edit]:
    if pair.matrices and (order := _order(pair.a, pair.b, pair.far(0), pair.tokens, pair.share)) is not None:
        yield _moving(order, 0, "rows", pair.first_row)


def columns_moved(pair: Pair) -> Iterator[Edit]:
    if pair.matrices and (order := _order(pair.a.T, pair.b.T, pair.far(1), None, 1)) is not None:
        yield _moving(order, 1, "columns")


def as_its_matrix(pair: Pair) -> Iterator[Edit]:
    """Single values cannot be matched through noise, but a bias moves with its matrix's rows."""
    fits = pair.order is not None and pair.a.shape == pair.b.shape == pair.order.shape
    if fits and pair.order is not None and rel_error(pair.b, pair.a[pair.order]) < th.HALVED * pair.gap:
        yield _moving(pair.order, 0, "values")


def values_moved(pair: Pair) -> Iterator[Edit]:
    """Any order at all. Fresh random values have nearly the same spread, so here every value must match."""
    may_be = (pair.a.ndim == 1 or pair.gap > th.FAR) and math.isclose(norm(pair.a), pair.size, rel_tol=th.SAME_NORM)
    if may_be and cast_between(pair.a.flatten().sort().values, pair.b.flatten().sort().values):

        def put_back(a: Tensor, b: Tensor) -> Tensor:
            return b.flatten().sort().values[a.flatten().argsort().argsort()].view(a.shape)

        change = ("permuted", "same values in another order") if pair.a.ndim == 1 else None
        yield Edit("reordered", "has its values in another order", undo=put_back, change=change)


def _may_be_laid_out_anew(pair: Pair) -> bool:
    return pair.a.ndim == pair.b.ndim == 2 and pair.a.numel() == pair.b.numel() and pair.gap > th.FAR


def _exchanging(pair: Pair, edit: Edit, sides: tuple[int, ...], turned: bool = False) -> Iterator[Edit]:
    """Each of these faults sees the values as having `sides`, and exchanges the first two.

    It is judged by correlation, so that a matrix which was also scaled is still known.
    """

    def facing(tensor: Tensor) -> Tensor:
        return tensor.T if turned else tensor

    def move(tensor: Tensor, seen: tuple[int, ...], like: Tensor) -> Tensor:
        return facing(facing(tensor).reshape(seen).transpose(0, 1).reshape(facing(like).shape))

    places = evenly(pair.b.numel(), SAMPLED_VALUES)
    exchanged, run = (sides[1], sides[0], *sides[2:]), math.prod(sides[2:])
    second, first = places // run // sides[0], places // run % sides[0]
    sources = (first * sides[1] + second) * run + places % run
    a, b = facing(pair.a), facing(pair.b).take(places)
    before = correlation(a.take(places), b) if pair.same_shape else 0
    if 1 - correlation(a.take(sources), b) < th.HALVED**2 * min(1 - before, 1):
        yield replace(edit, apply=lambda a, b: move(a, sides, b), undo=lambda a, b: move(b, exchanged, a))


def _order(a: Tensor, b: Tensor, far: Tensor, tokens: Tensor | None, share: float) -> Tensor | None:
    """For each row of b, the row of a that it holds. Rows that match none keep their place."""
    suspects = far.nonzero()[:, 0]
    if len(suspects) < 2 or a.shape[1] < th.RUN:
        return None
    mean, width, spreads = a.mean(0), a.shape[1], a[evenly(len(a), 256)].std(0)
    # A few huge columns must not decide alone which row is nearest.
    weights = 1 / spreads.clamp(min=float(spreads.median()) or 1)
    if width > 2 * SKETCH:  # a random sketch keeps distances, and makes the search cheap
        sketch = weights[:, None] * torch.randn(width, SKETCH, generator=torch.Generator().manual_seed(0))
        x, y = (rows @ sketch - mean @ sketch for rows in (a, b))
    else:
        x, y = ((rows - mean) * weights for rows in (a, b))
    places = torch.arange(len(a))
    order = places.clone()

    def take(rows: Tensor, sources: Tensor) -> Tensor:
        left, own = (y[rows] - x[sources]).norm(dim=1), (y[rows] - x[rows]).norm(dim=1)
        fits = (left < th.HALVED * own) & (left < th.SKETCH_GAP * x[sources].norm(dim=1))
        order[rows[fits]] = sources[fits]
        return fits

    sample = suspects[evenly(len(suspects), SAMPLED_ROWS)]
    if take(sample, _nearest(y[sample], x)).float().mean() < th.ROWS_MATCHED:
        return None
    # Rows mostly slip together, which saves searching a whole vocabulary.
    shifts, counts = (order - places)[sample].unique(return_counts=True)
    for shift in shifts[(counts > max(len(sample) // 8, 2)) & (shifts != 0)].tolist():
        rows = places[(order == places) & (places + shift >= 0) & (places + shift < len(a))]
        take(rows, rows + shift)
    rest = suspects[order[suspects] == suspects]
    take(rest, _nearest(y[rest], x))
    # A row that lay near its old place was no suspect, yet it has moved if another took that place.
    for _ in range(8):
        displaced = places[(order == places) & torch.isin(places, order[order != places])]
        if not take(displaced, _nearest(y[displaced], x)).any():
            break
    moved = int((order != places if tokens is None else (order != places) & tokens).sum())
    copies = tokens is not None and _lost(order) and not _shift(order) and moved * share < th.COPIED_TOKENS * len(a)
    return None if moved < 2 or copies else order


def _nearest(rows: Tensor, among: Tensor) -> Tensor:
    halves = among.square().sum(1) / 2
    return torch.cat([(some @ among.T - halves).argmax(1) for some in rows.split(256)])


def _lost(order: Tensor) -> int:
    return len(order) - len(order.unique())


def _shift(order: Tensor) -> int:
    """How far the rows slipped, if they went together."""
    steps = torch.arange(len(order)) - order
    steps = steps[steps != 0]
    usual = int(steps.median()) if len(steps) > 3 else 0
    return usual if (steps == usual).float().mean() > th.MOST else 0


def _interleaved_heads(order: Tensor) -> int | None:
    """Rotary embeddings pair a head's rows either as neighbours or as halves. Converting reorders them so."""
    places = torch.arange(len(order))
    for size in (size for size in range(4, len(order) + 1, 2) if len(order) % size == 0):
        interleaved = places.view(-1, size // 2, 2).mT.flatten()
        if torch.equal(interleaved, order) or torch.equal(order[interleaved], places):
            return len(order) // size
    return None


def _moving(order: Tensor, axis: int, lines: str, first: int = 0) -> Edit:
    places, shift, lost = torch.arange(len(order)), _shift(order), _lost(order)
    detail = f"same {lines} in another order"
    if (heads := _interleaved_heads(order)) and not torch.equal(order, places.view(-1, 2).T.flatten()):
        how = f"has each head's {lines} in the other rotary order (interleaved against halves)"
        detail += f": the rotary interleaving of q or k, in {heads} heads of {len(order) // heads}"
    elif torch.equal(order, places.roll(len(order) // 2)):
        how = "has its two halves exchanged"
    elif shift and lost <= len(order) / 4:
        how = f"has {lines} slipped by {shift:+}, from number {first + int(order[places - order == shift][0]):,} on"
    else:
        how = f"has its {lines} in another order"
    # A row that matched none, and whose own values lie elsewhere, is a new one.
    new = places[(order == places) & torch.isin(places, order[order != places])] if shift else places[:0]
    held = places[~torch.isin(places, new)]

    def apply(a: Tensor, b: Tensor) -> Tensor:
        return a.index_select(axis, order).index_copy_(axis, new, b.index_select(axis, new))

    def undo(a: Tensor, b: Tensor) -> Tensor:
        """Rows that were pushed out come from the reference."""
        holders = torch.full_like(order, -1).scatter_reduce(0, order[held], held, "amax")
        found = places[holders >= 0]
        return a.index_copy(axis, found, b.index_select(axis, holders[found]))

    return Edit("reordered", how, apply, undo, order=order, axis=axis, change=None if lost else ("permuted", detail))
