"""The right rows, columns or values, in another order."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from innerproduct.diff.changes import interleaved_heads, same_but_for_rounding
from innerproduct.diff.guesses.guess import FAR, HALVED, Guess, Pair, evenly, gap, size

SKETCH = 96
SAMPLE = 48


def rows_moved(pair: Pair) -> Iterator[Guess]:
    if pair.matrices and (order := _order(pair.a, pair.b, pair.far(0), pair.counted)) is not None:
        yield _moving(order, 0, _in_words(order, "rows"))


def columns_moved(pair: Pair) -> Iterator[Guess]:
    if pair.matrices and (order := _order(pair.a.T, pair.b.T, pair.far(1), None)) is not None:
        yield _moving(order, 1, _in_words(order, "columns"))


def as_its_matrix(pair: Pair) -> Iterator[Guess]:
    """Single values cannot be matched through noise, but a bias moves with its matrix's rows."""
    order = pair.order
    if order is None or not pair.a.shape == pair.b.shape == order.shape:
        return
    if gap(pair.b, pair.a[order]) < HALVED * pair.gap:
        yield _moving(order, 0, _in_words(order, "rows"))


def values_moved(pair: Pair) -> Iterator[Guess]:
    """Any order at all. Fresh random values have nearly the same spread, so here every value must match."""
    may_be = (pair.a.ndim == 1 or pair.gap > FAR) and math.isclose(size(pair.a), size(pair.b), rel_tol=0.004)
    if may_be and same_but_for_rounding(pair.a.flatten().sort().values, pair.b.flatten().sort().values):

        def put_back(a: Tensor, b: Tensor) -> Tensor:
            return b.flatten().sort().values[a.flatten().argsort().argsort()].view(a.shape)

        yield Guess("reordered", "has its values in another order", lambda _, b: b, put_back)


def _order(a: Tensor, b: Tensor, far: Tensor, counted: Tensor | None) -> Tensor | None:
    """For each row of b, the row of a that it holds. Rows that match none keep their place."""
    suspects = far.nonzero()[:, 0]
    if len(suspects) < 2 or a.shape[1] < 8:
        return None
    # A random sketch keeps distances, and makes the search cheap.
    mean, width = a.mean(0), a.shape[1]
    spreads = a[evenly(len(a), 256)].std(0)
    # A few huge columns must not decide alone which row is nearest.
    weights = 1 / spreads.clamp(min=max(float(spreads.median()), 1e-30))
    if width > 2 * SKETCH:
        sketch = weights[:, None] * torch.randn(width, SKETCH, generator=torch.Generator().manual_seed(0))
        x, y = (one @ sketch - mean @ sketch for one in (a, b))
    else:
        x, y = ((one - mean) * weights for one in (a, b))
    places = torch.arange(len(a))
    order = places.clone()

    def take(rows: Tensor, sources: Tensor) -> Tensor:
        left, own = (y[rows] - x[sources]).norm(dim=1), (y[rows] - x[rows]).norm(dim=1)
        fits = (left < HALVED * own) & (left < 1.3 * HALVED * x[sources].norm(dim=1))
        order[rows[fits]] = sources[fits]
        return fits

    sample = suspects[evenly(len(suspects), SAMPLE)]
    if take(sample, _nearest(y[sample], x)).float().mean() < 0.4:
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
    moved = order != places if counted is None else (order != places) & counted
    # Training scripts start a few new tokens as copies of old ones, which is no fault.
    copies = counted is not None and _lost(order) and not _shift(order) and moved.sum() < len(a) / 50
    return None if moved.sum() < 2 or copies else order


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
    return usual if (steps == usual).float().mean() > 0.8 else 0


def _in_words(order: Tensor, what: str) -> str:
    places = torch.arange(len(order))
    if interleaved_heads(places, order) and not torch.equal(order, places.view(-1, 2).T.flatten()):
        return f"has each head's {what} in the other rotary order (interleaved against halves)"
    if torch.equal(order, places.roll(len(order) // 2)):
        return "has its two halves exchanged"
    if (shift := _shift(order)) and _lost(order) <= len(order) / 4:
        moved = (places - order == shift).nonzero()
        return f"has {len(moved):,} {what} slipped by {shift:+}, from number {int(order[moved[0]]):,} on"
    return f"has its {what} in another order" + (", some of them twice" if _lost(order) > len(order) / 16 else "")


def _moving(order: Tensor, axis: int, how: str) -> Guess:
    places = torch.arange(len(order))
    # A row that matched none, and whose own values lie elsewhere, is a new one.
    new = places[(order == places) & torch.isin(places, order[order != places])] if _shift(order) else places[:0]
    held = places[~torch.isin(places, new)]

    def apply(a: Tensor, b: Tensor) -> Tensor:
        return a.index_select(axis, order).index_copy_(axis, new, b.index_select(axis, new))

    def undo(a: Tensor, b: Tensor) -> Tensor:
        """The few rows that were pushed out come from the reference."""
        holders = torch.full_like(order, -1).scatter_reduce(0, order[held], held, "amax")
        found = places[holders >= 0]
        return a.index_copy(axis, found, b.index_select(axis, holders[found]))

    recoverable = _lost(order) <= max(len(order) / 16, min(abs(_shift(order)), len(order) / 4))
    return Guess("reordered", how, apply, undo if recoverable else None, order=order, axis=axis)
