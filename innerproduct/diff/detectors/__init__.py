"""How one tensor came from the reference's. A new kind of fault is one more function in these lists."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

from innerproduct.diff import thresholds as th
from innerproduct.diff.detectors import layout, losses, values
from innerproduct.diff.pair import Edit, Pair

Detector = Callable[[Pair], Iterator[Edit]]

# These can hide within a grid's bound and keep its order, so they are asked about every tensor.
UNIFORM: tuple[Detector, ...] = (values.update_scaled, values.offset, values.scaled)
# Simplest first: a later one wins only if it leaves clearly less unexplained.
DETECTORS: tuple[Detector, ...] = (
    *UNIFORM,
    layout.transposed,
    layout.joined_wrongly,
    layout.as_its_matrix,
    layout.rows_moved,
    layout.columns_moved,
    layout.part_transposed,
    values.channels_scaled,
    values.groups_scaled,
)
# These say less, so they are asked only about what the others leave.
LAST_RESORTS: tuple[Detector, ...] = (losses.zeroed, layout.values_moved, losses.replaced, losses.damaged)
MOST_EDITS = 3


def detect(pair: Pair, on_a_grid: bool) -> tuple[list[Edit], Pair]:
    """The edits that lead from a to b, and what they make of a, set beside b."""
    if on_a_grid:
        wide = any(grid and grid.bound > th.DAMAGE_BESIDE_TRAINING for grid in pair.grids)
        # Zeros keep the order too, and a wide bound lets them through.
        loss = _first(pair, (losses.zeroed, losses.damaged)) if wide and losses.zero_runs(pair).any() else None
        return ([loss], _after(pair, loss)) if loss else _chain(pair, UNIFORM)
    if pair.same_shape and (edit := next(losses.constant(pair), None)):
        return [edit], _after(pair, edit)
    edits, rest = _chain(pair, DETECTORS)
    loss = None if rest.settled else _first(rest, (losses.damaged,) if rest.within_a_cast else LAST_RESORTS)
    # Zeros are also a factor of 0, and factors can be fitted to one huge value. Neither explains a local loss better.
    local = _first(pair, (losses.zeroed, losses.damaged)) if any(edit.fitted for edit in edits) else None
    if local and (loss or any(edit.fitted and _vanishes(pair, edit) for edit in edits)):
        return [local], _after(pair, local)
    if loss is None:
        return edits, rest
    return [loss] if loss.undo is None else [*edits, loss], _after(rest, loss)


def _chain(pair: Pair, detectors: tuple[Detector, ...]) -> tuple[list[Edit], Pair]:
    edits: list[Edit] = []
    while len(edits) < MOST_EDITS and not pair.settled and (best := _best(pair, detectors)):
        edits.append(best[0])
        if (pair := best[1]).within_a_cast:
            break
    return edits, pair


def _best(pair: Pair, detectors: tuple[Detector, ...]) -> tuple[Edit, Pair] | None:
    best, least = None, math.inf
    for edit in (edit for detector in detectors for edit in detector(pair)):
        if (after := _after(pair, edit)).gap < th.CLEARLY_LESS * least:
            best, least = (edit, after), after.gap
            if after.settled:
                break
    return best


def _first(pair: Pair, detectors: tuple[Detector, ...]) -> Edit | None:
    return next((edit for detector in detectors for edit in detector(pair)), None) if pair.same_shape else None


def _after(pair: Pair, edit: Edit) -> Pair:
    # Once its values have moved, the reference's own groups are no longer where its format says.
    grids = (pair.grids[0] if edit.kind not in ("transposed", "reordered") else None, pair.grids[1])
    return replace(pair, a=edit.apply(pair.a, pair.b), grids=grids, merged_at=None, fitted=pair.fitted or edit.fitted)


def _vanishes(pair: Pair, edit: Edit) -> bool:
    return bool(((edit.apply(pair.a, pair.b).abs() < th.NO_FACTOR * pair.a.abs()) & (pair.b == 0)).any())
