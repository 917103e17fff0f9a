"""One of the reference's tensors, set beside the tensor that holds it in the other checkpoint, value by value."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

from innerproduct.diff import thresholds as th
from innerproduct.diff.align import Alignment, Entry
from innerproduct.diff.detectors import detect, losses
from innerproduct.diff.names import tensor_of
from innerproduct.diff.pair import Edit, Pair, cast_between, correlation, distance, evenly, flat, is_equal, norm, ratio
from innerproduct.diff.quant_check import residual
from innerproduct.diff.verdict import Severity, worst
from innerproduct.formats.protocol import ALL
from innerproduct.probe.tolerance import coarsest
from innerproduct.results.comparison import CHANGED, IDENTICAL, ROUNDING

# Both tensors, and what the detectors make of them, in float32.
BYTES_PER_VALUE = 12 * 4
# No format's tiles straddle a multiple of this many rows.
SLICE_ROWS = 256
SAMPLED_VALUES = 509


@dataclass(frozen=True)
class Norms:
    a: float = 0.0
    b: float = 0.0
    moved: float = math.inf  # ‖b − a‖
    left: float = math.inf  # the same, once the edits are taken out


@dataclass(frozen=True)
class TensorDiff:
    name: str
    holder: str | None  # the other checkpoint's name for it; None where it is nowhere
    shape: tuple[int, ...] = ()
    level: str = CHANGED  # of what the edits leave
    edits: tuple[Edit, ...] = ()
    norms: Norms = Norms()
    cast: torch.dtype | None = None  # one is the other, rounded to this
    doubtful: bool = False  # too small to show a grid
    likeness: float = 1.0  # of a vector: its correlation with the reference's
    new_rows: int = 0  # of a table of tokens
    resized: bool = False  # it has another shape, as its own config says
    bare: "TensorDiff | None" = None  # as it is if none of the edits counts

    @property
    def matrix(self) -> bool:
        return sum(side > 1 for side in self.shape) > 1

    @property
    def moved(self) -> float:
        """‖b − a‖ / ‖a‖."""
        return ratio(self.norms.moved, self.norms.a)

    @property
    def left(self) -> float:
        """The gap that the edits leave."""
        return ratio(self.norms.left, self.norms.b)

    @property
    def step(self) -> float:
        """The usual size of a value's move; in a matrix, once the edits are taken out."""
        moved = self.norms.left if self.matrix else self.norms.moved
        return moved / math.sqrt(math.prod(self.shape) or 1) if moved < math.inf else 0.0

    def has(self, severity: Severity) -> bool:
        return any(edit.severity is severity for edit in self.edits)

    def without(self, struck: Callable[[Edit], bool]) -> "TensorDiff":
        """What a struck edit explained is no longer explained."""
        kept = tuple(edit for edit in self.edits if not struck(edit))
        if len(kept) == len(self.edits):
            return self
        return replace(self, edits=kept, level=CHANGED) if kept or not self.bare else self.bare

    def lost(self, edit: Edit) -> "TensorDiff":
        return replace(self, edits=(edit,), level=CHANGED, bare=self.bare or replace(self, edits=()))


class TensorDiffer:
    """`tokens` marks the table's rows that a token has. A tensor is read in slices where it would not fit in `room`."""

    def __init__(self, alignment: Alignment, tokens: Tensor, room: int) -> None:
        self.alignment, self.tokens = alignment, tokens
        self._most_values = room // BYTES_PER_VALUE
        self.a, self.b = alignment.a | alignment.unloaded[0], alignment.b | alignment.unloaded[1]

    def diff(self, name: str, holder: str, order: Tensor | None = None, folded: bool = False) -> TensorDiff:
        """`order` and `folded` are as in Pair."""
        a, b, alignment = self.a[name], self.b[holder], self.alignment
        start, tokens = TensorDiff(name, holder, a.shape), None
        heads = alignment.table, alignment.head.removesuffix("weight")
        if a.shape[:1] == self.tokens.shape and name.startswith(heads):
            tokens = self.tokens
            if a.shape != b.shape and a.shape[1:] == b.shape[1:] and alignment.fits_own_config(holder):
                cut_off = b.shape[0] + tokens[b.shape[0] :].nonzero()[:, 0]
                if {*cut_off.tolist()} - alignment.sides[0].image_tokens:
                    return start.lost(Edit("shape", f"has only {b.shape[0]:,} rows, too few for the tokenizer"))
                start = replace(start, shape=b.shape, new_rows=b.shape[0] - a.shape[0])
                tokens = torch.cat([tokens, tokens.new_zeros(abs(start.new_rows))])[: b.shape[0]]
        parts, slices = [], self.slices(b.shape)
        for rows in slices if start.shape == b.shape or len(slices) == 1 else ():
            merged_at, adapter_first = self._adapter(name, rows)
            paired = partial(
                Pair,
                grids=(a.stored.grid, b.stored.grid),
                tokens=None if tokens is None else tokens[rows],
                order=order,
                merged_at=merged_at,
                adapter_first=adapter_first,
                folded=folded,
                fitted=merged_at is not None,
                first_row=rows.start or 0,
                share=1 if rows == ALL else (rows.stop - rows.start) / b.shape[0],
            )
            parts.append(_diff(start, *self._read(start, rows), paired, loaded=name in alignment.a))
        found = _merged(parts, slices) if parts else start
        if start.shape == b.shape or found.edits:
            return found
        if alignment.fits_own_config(holder):
            return replace(start, resized=True)
        empty = "is empty, as after a save under DeepSpeed ZeRO-3 or FSDP"
        return start.lost(Edit("shape", f"has the shape {[*b.shape]}, not {[*a.shape]}" if all(b.shape) else empty))

    def slices(self, shape: tuple[int, ...]) -> list[slice]:
        step = max(self._most_values // max(math.prod(shape[1:]), 1) // SLICE_ROWS, 1) * SLICE_ROWS
        if len(shape) < 2 or shape[0] < step + SLICE_ROWS:
            return [ALL]
        starts = range(0, shape[0] - SLICE_ROWS + 1, step)  # a short end goes with the slice before it
        return [slice(start, stop) for start, stop in zip(starts, [*starts[1:], shape[0]], strict=True)]

    def sample(self, entry: Entry) -> Tensor:
        """A few values, enough to tell which tensor this is."""
        values = entry.read(slice(SLICE_ROWS) if len(entry.shape) > 1 else ALL).flatten()
        return values[evenly(len(values), SAMPLED_VALUES)].float().nan_to_num(0, 0, 0)

    def is_finite(self, entry: Entry) -> bool:
        return all(_is_finite(entry.read(rows)) for rows in self.slices(entry.shape))

    def with_edit(self, found: TensorDiff, edit: Edit) -> TensorDiff:
        """With this edit in place of its own, if that explains it."""
        a, b = map(flat, self._read(found, ALL))
        rest = Pair(edit.apply(a, b), b, (None, self.b[found.name].stored.grid))
        if not rest.gap < th.HALVED * ratio(found.norms.moved, found.norms.b):
            return found
        return replace(found, level=residual(rest).level, edits=(edit,), norms=replace(found.norms, left=rest.moved))

    def rewritten(self, found: TensorDiff) -> Entry:
        """The reference's tensor with the edits applied, and none of the other's rounding or training."""
        return self._made(found, self.a[found.name], lambda edits, states, b: states[-1])

    def undone(self, found: TensorDiff, but: Edit | None = None) -> Entry:
        """The other's tensor with its edits undone, perhaps but for one. What is lost is taken from the reference."""
        if found.holder is None or not all(edit.undo for edit in found.edits):
            return self.b[found.holder] if but and found.holder else self.a[found.name]

        def undo(edits: list[Edit], states: list[Tensor], b: Tensor) -> Tensor:
            mended = b
            for edit, before in reversed([*zip(edits, states, strict=False)]):
                mended = edit.undo(before, mended) if edit.undo else mended
            for edit in edits:
                mended = edit.apply(mended, b) if but and edit.kind == but.kind else mended
            return mended

        whole = not found.edits or (but and {edit.kind for edit in found.edits} == {but.kind})
        return self.b[found.holder] if whole else self._made(found, self.b[found.holder], undo)

    def _made(
        self, found: TensorDiff, like: Entry, make: Callable[[list[Edit], list[Tensor], Tensor], Tensor]
    ) -> Entry:
        def parts() -> Iterator[tuple[slice, Tensor]]:
            for rows in self.slices(found.shape):
                a, b = map(flat, self._read(found, rows))
                edits, states = [edit for edit in found.edits if edit.rows in (None, rows)], [a]
                for edit in edits:
                    states.append(edit.apply(states[-1], b))
                yield rows, make(edits, states, b)

        def read() -> Tensor:
            values = torch.empty(found.shape or 1)
            for rows, part in parts():
                values[rows] = part.reshape(-1, *found.shape[1:])
            return values.view(found.shape)

        return Entry.made(like, found.shape, read)

    def _read(self, found: TensorDiff, rows: slice) -> tuple[Tensor, Tensor]:
        """The reference's table is cut or lengthened to the other's."""
        a, b = self.a[found.name], self.b[found.holder or found.name].read(rows)
        if not found.new_rows:
            return a.read(rows), b
        start = rows.start or 0
        shared = max(min(len(b), a.shape[0] - start), 0)
        return torch.cat([a.read(slice(start, start + shared)).float(), b[shared:].float()]) if shared else b, b

    def _adapter(self, name: str, rows: slice) -> tuple[Callable[[float], Tensor] | None, bool]:
        """Where either side is an adapter that updates this tensor: how to merge it, and whether that side is a."""
        parameter = self.alignment.parameter.get(name)
        for index, side in enumerate(self.alignment.sides):
            if (adapter := side.weights.adapter) and parameter in adapter.updated and tensor_of(name) == name:
                return lambda scale, adapter=adapter: flat(adapter.rescaled(scale).read(parameter, rows)), index == 0
        return None, False


def _diff(
    start: TensorDiff, a: Tensor, b: Tensor, paired: Callable[[Tensor, Tensor], Pair], loaded: bool
) -> TensorDiff:
    cast = cast_between(a, b) if a.shape == b.shape else None
    # What no model loads may be a mask, whose infinities are meant.
    if (loaded or not cast) and not _is_finite(b):
        return start.lost(losses.NOT_FINITE)
    if cast:
        size, moved = norm(a), 0.0 if is_equal(a, b, torch.float32) and is_equal(b, a) else distance(a, b)
        return replace(start, level=ROUNDING if moved else IDENTICAL, norms=Norms(size, size, moved, moved), cast=cast)
    if not (a.numel() and b.numel() and _is_finite(a)):
        return start
    pair = paired(flat(a), flat(b))
    before = residual(pair)
    size = math.sqrt(pair.sums[0].aa.sum()) if pair.same_shape else 0
    norms = Norms(size, pair.size, pair.moved, pair.moved)
    likeness = correlation(pair.a, pair.b) if pair.same_shape and not start.matrix else 1
    bare = replace(start, level=before.level, doubtful=before.doubtful, norms=norms, likeness=likeness)
    edits, rest = detect(pair, on_a_grid=before.nearest)
    if not edits:
        return bare
    after, norms = residual(rest), replace(norms, left=rest.moved)
    return replace(bare, level=after.level, doubtful=after.doubtful, edits=tuple(edits), norms=norms, bare=bare)


def _merged(parts: list[TensorDiff], slices: list[slice]) -> TensorDiff:
    if len(parts) == 1:
        return parts[0]
    edits = []
    for part, rows in zip(parts, slices, strict=True):
        for edit in part.edits:
            everywhere = all(any(other.kind == edit.kind for other in each.edits) for each in parts)
            place = edit.place or (
                "" if everywhere or edit.order is not None else f"rows {rows.start:,} to {rows.stop - 1:,}"
            )
            edits.append(replace(edit, rows=rows, place=place, change=None))
    casts = [part.cast for part in parts if part.cast]
    return replace(
        parts[0],
        level=worst(part.level for part in parts),
        edits=tuple(edits),
        norms=Norms(*(math.hypot(*(getattr(part.norms, key) for part in parts)) for key in vars(Norms()))),
        cast=coarsest(*casts) if len(casts) == len(parts) else None,
        doubtful=any(part.doubtful for part in parts),
        bare=_merged([part.bare or part for part in parts], slices) if edits else None,
    )


def _is_finite(tensor: Tensor) -> bool:
    tensor = tensor if tensor.element_size() > 1 else tensor.float()
    return bool(tensor.sum().isfinite() or tensor.isfinite().all())  # a sum is quick, but it may overflow
