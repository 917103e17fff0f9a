"""Every tensor of two checkpoints, and what counts as a fault once each is seen beside the others."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

import torch

from innerproduct.diff import messages
from innerproduct.diff import thresholds as th
from innerproduct.diff.align import OLD_BUFFER, Alignment, Entries
from innerproduct.diff.detectors import across, losses
from innerproduct.diff.names import block_of, expert_of, natural_order, part_of
from innerproduct.diff.pair import Edit, cast_between
from innerproduct.diff.tensor_diff import TensorDiff, TensorDiffer
from innerproduct.diff.verdict import Finding, Severity, worst
from innerproduct.formats.protocol import ALL
from innerproduct.results.comparison import CHANGED, IDENTICAL, QUANTISED, ROUNDING

# What is wrong with a checkpoint whatever it is set against.
ABSOLUTE = ("not-finite", "shape")
# Small sums gain nothing from threads, and on a busy machine each one then waits for its slowest thread.
WORTH_THREADS = 2**22
Diffs = dict[str, TensorDiff]


@dataclass(frozen=True)
class WeightsDiff:
    differ: TensorDiffer
    in_place: Diffs  # each piece that both have, against the one of its own name
    pieces: Diffs  # each of the reference's, loaded or not, against the one that holds it
    holds: dict[str, str]  # for the other's pieces that hold another of the reference's, which
    added: list[str]  # pieces that only the other has
    rewritten: frozenset[str] = frozenset()  # pieces whose edits, taken together, change nothing
    related: bool = True  # false where the two differ too much for a difference to tell of a fault

    @property
    def alignment(self) -> Alignment:
        return self.differ.alignment

    @cached_property
    def blocks(self) -> dict[str, str]:
        """For each of the other's blocks, the reference's block that it holds."""
        return across.block_order(self.holds, sorted(self.alignment.b, key=natural_order))

    @cached_property
    def removed_blocks(self) -> list[str]:
        """Where the others are still in their order, whatever their numbers now are."""
        kept = list(self.blocks.values())
        in_order = self.related and kept == sorted(set(kept), key=natural_order)
        return [
            block
            for block in dict.fromkeys(map(block_of, self.alignment.a))
            if in_order and block and block not in kept
        ]

    def typical_gap(self, share: float = 1 / 2) -> float:
        """Of the matrices that both have: the gap that this share of them stay under, explained or not."""
        gaps = sorted(
            found.moved if any(edit.kind == "replaced" for edit in found.edits) else found.left
            for found in self.pieces.values()
            if found.matrix and found.left < math.inf
        )
        return gaps[int(share * len(gaps))] if gaps else 0.0

    @cached_property
    def sound(self) -> list[TensorDiff]:
        """Those that no fault is found in."""
        misplaced = self.holds.keys() - self.rewritten
        return [
            found
            for name, found in self.pieces.items()
            if name in self.rewritten
            or (not found.edits and name not in misplaced and (found.holder or not self._lacks(found)))
        ]

    @cached_property
    def level(self) -> str:
        """Of all that is no fault."""
        new_rows = max((found.new_rows for found in self.pieces.values()), key=abs, default=0)
        # llama.cpp's converter may cut off the rows that no token of a text has.
        trimmed = new_rows < 0 and self.alignment.sides[1].source.format.text_only
        grown = self.added or (new_rows and not trimmed)
        rewritten = self.rewritten or self.alignment.rewritten_settings or trimmed
        return worst([*(found.level for found in self.sound), *[CHANGED] * bool(grown), *[ROUNDING] * bool(rewritten)])

    def judged(self, rewritten: Diffs, related: bool) -> "WeightsDiff":
        """With each edit struck that training can account for, or that says nothing between these two."""
        pieces = {name: found for name, found in self.pieces.items() if name not in rewritten}
        # Mild factors count where they are exact, and are half of a fold: beside a faulty norm, or in two matrices.
        norms = {block_of(name) for name, found in pieces.items() if not found.matrix and found.has(Severity.FAULT)}
        mild = [found for found in pieces.values() if found.has(Severity.UNEXPLAINED) and found.level != CHANGED]
        by_column = Counter(block_of(found.name) for found in mild if _scales_columns(found.edits[-1]))
        folds = {found.name for found in mild if block_of(found.name) in norms or by_column[block_of(found.name)] > 1}
        for name in pieces.keys() - folds:
            pieces[name] = pieces[name].without(lambda edit: edit.severity is Severity.UNEXPLAINED)
        changed = [found for found in pieces.values() if found.level == CHANGED and found.left < math.inf]
        a, b = (side.source for side in self.alignment.sides)
        trained = any(not found.has(Severity.FAULT) for found in changed) or (a.base and a.base.paths == b.paths)
        far = trained and self.typical_gap() > th.FAR_TRAINED
        moves = [found.moved for found in changed if found.matrix and found.moved < math.inf]
        usual = statistics.median(moves) if len(moves) > 2 else math.inf
        for name, found in pieces.items():
            # Weight decay scales every matrix that is trained, so it makes none stand out.
            if trained and not (found.matrix and found.moved > th.MATRIX_STANDS_OUT * max(usual, found.left)):
                found = found.without(lambda edit: edit.severity is Severity.UNLESS_TRAINED)
            if found.matrix and not found.edits and th.FAR_GROWN < found.moved < math.inf:
                found = found.lost(Edit("replaced", "has values many times the size of the reference's"))
            found = found.without(lambda edit: bool(far) and edit.kind in ("replaced", "damaged"))
            pieces[name] = found.without(lambda edit: not related and edit.kind not in ABSOLUTE)
        return replace(self, pieces=self.pieces | pieces | rewritten, rewritten=frozenset(rewritten), related=related)

    def findings(self) -> list[Finding]:
        return [*self._missing(), *(self._swapped() if self.related else []), *self._edited()]

    def mended(self) -> Entries:
        """What the other's model would run on with every fault undone."""
        a, b = self.alignment.a, self.alignment.b
        kept = {name: b[name] for name in (*self.added, *self.rewritten) if name in b}
        return {name: self.differ.undone(self.pieces[name]) for name in a} | kept

    def _lacks(self, found: TensorDiff) -> bool:
        return found.level != IDENTICAL and (self.related or not self.alignment.sides[1].is_whole)

    def _finding(self, kind: str, names: list[str], summary: str, touched: list[str] | None = None) -> Finding:
        """It is put back by giving the touched pieces what the other checkpoint has there."""
        a, b = self.alignment.a, self.alignment.b
        tensors = {name: b.get(name) for name in touched or names if name in a or name in b}
        return Finding(kind, self.alignment.spelling(names), summary, tensors=tensors)

    def _missing(self) -> Iterator[Finding]:
        every, removed = list(self.pieces), self.removed_blocks
        if gone := [name for name in self.alignment.a if block_of(name) in removed]:
            shifted = [name for name in self.alignment.a if self.pieces[name].holder != name]
            summary = f"{messages.blocks(gone)} {'was' if len(removed) == 1 else 'were'} removed"
            yield self._finding("missing", gone, summary, shifted)
        nowhere = [name for name, found in self.pieces.items() if found.holder is None and self._lacks(found)]
        absent = [name for name in nowhere if name not in gone and (removed or name not in self.holds)]
        if loaded := [name for name in absent if name in self.alignment.a]:
            yield self._finding("missing", loaded, messages.said_of(loaded, every, "is missing"))
        if unloaded := [name for name in absent if name not in self.alignment.a]:
            summary = messages.said_of(unloaded, every, "is missing (stored in the reference, and not run here)")
            yield self._finding("missing", unloaded, summary)

    def _swapped(self) -> Iterator[Finding]:
        causes: dict[str, dict[str, str]] = defaultdict(dict)
        for name, held in self.holds.items():
            with_block = block_of(name) != block_of(held) == self.blocks.get(block_of(name) or "")
            if name not in self.rewritten and not (with_block and self.removed_blocks):
                experts = expert_of(name) != expert_of(held) and part_of(name) == part_of(held)
                parts = " ".join(sorted(part_of(piece).removesuffix(".bias") for piece in (name, held)))
                causes["blocks" if with_block else "experts" if experts else parts][name] = held
        for cause, holds in causes.items():
            names = list(holds) if holds.keys() <= self.pieces.keys() else [*{*holds, *holds.values()}]
            tied = holds == {self.alignment.head: self.alignment.table}
            yield self._finding("swapped", names, messages.swap(cause, holds, list(self.pieces), tied))

    def _edited(self) -> Iterator[Finding]:
        """One cause is one fault, however many tensors it touches."""
        causes: dict[tuple[str, str], list[tuple[Edit, TensorDiff]]] = defaultdict(list)
        for name, found in self.pieces.items():
            matrix = self.pieces.get(name.removesuffix("bias") + "weight", found)
            # Of a tensor that was compared in slices, the first speaks for the others.
            edits = {edit.kind if edit.rows else at: edit for at, edit in reversed([*enumerate(found.edits)])}
            for edit in edits.values() if name not in self.rewritten else ():
                # A bias that moved with its matrix is the same fault.
                how = next((its.how for its in matrix.edits if its.kind == edit.kind == "reordered"), edit.how)
                causes[edit.kind, how].append((edit, found))
        for (kind, how), members in causes.items():
            for alike in _near_in_value(members):
                summary = messages.edited({found.name: edit for edit, found in alike}, how, list(self.pieces))
                loaded = [(edit, found) for edit, found in alike if found.name in self.alignment.a]
                tensors = {found.name: self.differ.undone(found, but=edit) for edit, found in loaded}
                where = self.alignment.spelling([found.name for _, found in alike])
                yield Finding(kind, where, summary, tensors=tensors)


def diff_weights(differ: TensorDiffer) -> WeightsDiff:
    alignment = differ.alignment
    sizes = [math.prod(entry.shape) for entry in alignment.a.values() if len(entry.shape) > 1]
    with _threads(statistics.median_low(sizes or [0]) >= WORTH_THREADS):
        folded, pieces = _blocks_whose_vectors_changed(alignment), Diffs()

        def diff(name: str, holder: str) -> TensorDiff:
            matrix = pieces.get(name.removesuffix("bias") + "weight")
            order = next((edit.order for edit in matrix.edits), None) if matrix else None
            return differ.diff(name, holder, order, block_of(name) in folded)

        for name in sorted(differ.a, key=_matrix_first):
            pieces[name] = diff(name, name) if name in differ.b else TensorDiff(name, None, differ.a[name].shape)
        in_place = {name: found for name, found in pieces.items() if found.holder}
        for name, edit in across.trades(differ, {name: pieces[name] for name in alignment.a}):
            pieces[name] = differ.with_edit(pieces[name], edit)
        holds = across.holdings(differ, pieces)
        pieces |= {name: TensorDiff(name, None, pieces[name].shape) for name in holds.keys() & pieces.keys()}
        for holder in sorted(holds, key=_matrix_first):
            if pieces[holds[holder]].holder is None:
                pieces[holds[holder]] = diff(holds[holder], holder)
    added = []
    for name in sorted(differ.b.keys() - pieces.keys() - holds.keys(), key=natural_order):
        if not (OLD_BUFFER.search(name) or differ.is_finite(differ.b[name])):
            pieces[name] = TensorDiff(name, name, differ.b[name].shape).lost(losses.NOT_FINITE)
        elif not (OLD_BUFFER.search(name) or _is_empty_bias(name, differ.b)):
            added.append(name)
    for name in [name for name, found in pieces.items() if found.holder is None and name not in holds]:
        if name not in alignment.a and OLD_BUFFER.search(name):
            del pieces[name]
        elif alignment.sides[1].is_whole and _is_empty_bias(name, differ.a):
            pieces[name] = replace(pieces[name], level=IDENTICAL)
    return WeightsDiff(differ, in_place, _beside_their_peers(pieces), holds, added)


def _beside_their_peers(pieces: Diffs) -> Diffs:
    shown = [found.left for found in pieces.values() if found.level == QUANTISED and not found.doubtful]
    coarsest = th.BESIDE_PEERS * max(shown, default=0)

    def decided(found: TensorDiff) -> TensorDiff:
        level = CHANGED if found.doubtful and found.left > coarsest else found.level
        return replace(found, level=level, bare=found.bare and decided(found.bare))

    pieces = {name: decided(found) for name, found in pieces.items()}
    # Training moves every vector by a like amount, which may be all there is of a small one.
    for biases in (True, False):
        peers = [found for name, found in pieces.items() if not found.matrix and name.endswith("bias") == biases]
        usual = statistics.median(found.step for found in peers) if peers else 0
        for found in peers:
            unlike = (
                found.likeness < th.UNRELATED and (found.likeness or found.moved > th.FAR) and found.moved < math.inf
            )
            if unlike and found.level == CHANGED and not found.edits and found.step > th.VECTOR_STANDS_OUT * usual:
                pieces[found.name] = found.lost(losses.UNRELATED)
    return pieces


def _blocks_whose_vectors_changed(alignment: Alignment) -> set[str | None]:
    a, b = alignment.a, alignment.b
    quantised = any(entry.stored.grid for entry in b.values())
    vectors = [name for name in a if quantised and len(a[name].shape) == 1 and name in b]
    alike = [name for name in vectors if a[name].shape == b[name].shape]
    return {block_of(name) for name in alike if not cast_between(a[name].read(ALL), b[name].read(ALL))}


def _is_empty_bias(name: str, entries: Entries) -> bool:
    """A bias of zeros adds nothing, so a model that does without it has lost nothing."""
    return name.endswith("bias") and not entries[name].read(ALL).float().any()


def _scales_columns(edit: Edit) -> bool:
    return edit.factors is not None and bool((edit.factors[1] != 1).any())


def _near_in_value(members: list[tuple[Edit, TensorDiff]]) -> list[list[tuple[Edit, TensorDiff]]]:
    groups: list[list[tuple[Edit, TensorDiff]]] = []
    for edit, found in sorted(members, key=lambda member: member[0].value or 0):
        if not groups or (edit.value or 0) - (groups[-1][-1][0].value or 0) > th.SAME_VALUE * abs(edit.value or 0):
            groups.append([])
        groups[-1].append((edit, found))
    return groups


def _matrix_first(name: str) -> list[tuple[int, str]]:
    """Before its bias, which may follow its rows."""
    return natural_order(name.removesuffix("weight"))


@contextmanager
def _threads(worth_it: bool) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(before if worth_it else 1)
    try:
        yield
    finally:
        torch.set_num_threads(before)
