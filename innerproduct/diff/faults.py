"""From what was found in single tensors to faults: what counts, and what has one cause."""

import math
import statistics
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from innerproduct.diff.guesses.guess import Weight
from innerproduct.diff.matching import Match, lost, undone
from innerproduct.diff.movement import movements
from innerproduct.diff.names import block_number, block_of, expert_of, natural_order, part_of, within_block
from innerproduct.diff.subjects import blocks_in_words, said_of, subject
from innerproduct.diff.survey import Survey
from innerproduct.diff.views import View, restacked
from innerproduct.results.comparison import CHANGED, IDENTICAL, ROUNDING, VERDICTS

# What is wrong with a checkpoint whatever it is set against.
ABSOLUTE = ("not-finite", "shape")
# When the usual matrix has moved this far, training may have left nothing of some.
FAR_TRAINED = 0.3
# A matrix moves this far when its bits are read as another type.
FAR_GROWN = 4


@dataclass(frozen=True)
class Finding:
    kind: str
    pieces: list[str]
    summary: str
    undoable: bool


class Diagnosis:
    """Strikes from the survey each guess that does not count."""

    def __init__(self, survey: Survey, rewritten: set[str], related: bool) -> None:
        self.survey, self.rewritten, self._related = survey, rewritten, related
        self._removed = survey.removed_blocks if related else []
        self._judged = [one for name, one in survey.matches.items() if name not in rewritten]
        self._keep_what_counts()
        self.findings = [*self._missing(), *(self._swapped() if related else []), *self._guessed()]
        faulty = {piece for finding in self.findings for piece in finding.pieces}
        self.sound = [one for one in self._judged if one.name not in faulty]
        levels = [one.level for one in self.sound]
        for one in (survey.matches[name] for name in rewritten):
            levels += [ROUNDING, one.level] if one.matrix else [ROUNDING]
        grown = survey.added or any(one.new_rows for one in survey.matches.values())
        self.level = max([IDENTICAL, *levels, *[CHANGED] * bool(grown)], key=VERDICTS.index)  # of all but the faults

    @cached_property
    def movements(self) -> list[dict[str, Any]]:
        """Of what was trained, or rewritten and trained."""
        matches = self.survey.matches
        changed = [*self.sound, *(matches[name] for name in sorted(self.rewritten) if matches[name].matrix)]
        return movements([one for one in changed if one.level == CHANGED and one.left < math.inf], self.survey)

    def mended(self) -> View:
        pairing = self.survey.pairing
        pieces = {name: pairing.b.entries[name] for name in (*self.survey.added, *self.rewritten)}
        for one in self._judged:
            if one.name in pairing.a.tensors:
                pieces[one.name] = undone(pairing, one)
        return restacked(pieces)

    def _keep_what_counts(self) -> None:
        judged, (a, b) = self._judged, self.survey.pairing.sources
        # Mild factors count where they are exact, and are half of a fold: beside a faulty norm, or in two matrices.
        faulty_vectors = {block_of(one.name) for one in judged if not one.matrix and _has(one, Weight.FAULT)}
        mild = [one for one in judged if _has(one, Weight.REWRITE) and one.level != CHANGED]
        by_column = Counter(block_of(one.name) for one in mild if "its columns" in one.guesses[-1].how)
        folds = {one.name for one in mild if block_of(one.name) in faulty_vectors or by_column[block_of(one.name)] > 1}
        for one in judged:
            one.strike(lambda guess, name=one.name: guess.weight is Weight.REWRITE and name not in folds)
        trained = any(one.level == CHANGED and one.left < math.inf and not _has(one, Weight.FAULT) for one in judged)
        trained = trained or (a.base is not None and a.base.paths == b.paths)
        far = trained and self.survey.typical_gap() > FAR_TRAINED
        moves = [one.moved for one in judged if one.matrix and one.level == CHANGED and one.moved < math.inf]
        for one in judged:
            # Weight decay scales every matrix that is trained, so it makes none stand out.
            alone = one.matrix and len(moves) > 2 and one.moved > 3 * max(statistics.median(moves), one.left)
            one.strike(lambda guess, alone=alone: trained and guess.weight is Weight.FAINT and not alone)
            if one.matrix and not one.guesses and FAR_GROWN < one.moved < math.inf:
                one.guesses = [lost("replaced", "has values many times the size of the reference's")]
            one.strike(lambda guess: far and guess.kind == "replaced")
            one.strike(lambda guess: not self._related and guess.kind not in ABSOLUTE)

    def _missing(self) -> list[Finding]:
        survey, found = self.survey, []
        if removed := [name for name in survey.matches if block_of(name) in self._removed]:
            verb = "was" if len(self._removed) == 1 else "were"
            found.append(Finding("missing", removed, f"{blocks_in_words(removed)} {verb} removed", False))
        absent = [
            one.name
            for one in self._judged
            if one.holder is None and one.level != IDENTICAL and block_of(one.name) not in self._removed
            if self._removed or one.name not in survey.holds
        ]
        if absent and (self._related or not survey.pairing.second_is_whole):
            found.append(Finding("missing", absent, said_of(absent, list(survey.matches), "is missing"), False))
        return found

    def _swapped(self) -> list[Finding]:
        survey = self.survey
        causes: dict[str, dict[str, str]] = defaultdict(dict)
        for name, held in survey.holds.items():
            with_block = block_of(name) != block_of(held) == survey.order.get(block_of(name) or "")
            if name not in self.rewritten and not (with_block and self._removed):
                experts = expert_of(name) != expert_of(held) and part_of(name) == part_of(held)
                parts = " ".join(sorted(part_of(one).removesuffix(".bias") for one in (name, held)))
                causes["blocks" if with_block else "experts" if experts else parts][name] = held
        return [
            Finding(
                "swapped",
                list(holds) if all(name in survey.matches for name in holds) else [*{*holds, *holds.values()}],
                self._swap_in_words(cause, holds),
                all(survey.matches[name].holder for name in holds if name in survey.matches),
            )
            for cause, holds in causes.items()
        ]

    def _swap_in_words(self, cause: str, holds: dict[str, str]) -> str:
        every, pairing = list(self.survey.matches), self.survey.pairing
        mutual = all(holds.get(held) == name for name, held in holds.items())
        if cause in ("blocks", "experts"):
            number = block_number if cause == "blocks" else expert_of
            moves = {number(name) or 0: number(held) or 0 for name, held in holds.items()}
            numbers = sorted({found for name in every if (found := number(name)) is not None})
            order, texts = [moves.get(one, one) for one in numbers], sorted(numbers, key=str)
            within = f" in {blocks_in_words(list(holds), every)}" if cause == "experts" else ""
            if order in (texts, [texts.index(one) for one in numbers]):
                return f"the {cause}{within} were sorted as text (0, 1, 10, 11, ...)"
            if len(moves) == 1:
                return "{} {} is a copy of {} {}{}".format(cause[:-1], *moves, cause[:-1], *moves.values(), within)
            if mutual and len(moves) == 2:
                return "{} {} and {}{} are swapped".format(cause, *sorted(moves), within)
            return f"{len(moves)} {cause}{within} are out of order"
        if holds == {pairing.head: pairing.table}:
            return "the output layer is overwritten by the embedding table, as by tying"
        if mutual:
            return f"{subject(list(holds), every)} are swapped"
        first = min(holds, key=natural_order)
        held = subject([holds[first]], every) if len(holds) == 1 else f"another's, such as {within_block(holds[first])}"
        return said_of(list(holds), every, f"has the values of {held}")

    def _guessed(self) -> list[Finding]:
        groups: dict[tuple[str, str, bool], list[tuple[float, str]]] = defaultdict(list)
        for one in self._judged:
            matrix = self.survey.matches.get(one.name.removesuffix("bias") + "weight", one)
            for guess in one.guesses:
                # A bias that moved with its matrix is the same fault.
                how = next((its.how for its in matrix.guesses if its.kind == guess.kind == "reordered"), guess.how)
                groups[guess.kind, how, guess.undo is not None].append((guess.value or 0.0, one.name))
        every, found = list(self.survey.matches), []
        for (kind, how, undoable), members in groups.items():
            for alike in _near_in_value(members):
                names = list(dict.fromkeys(name for _, name in alike))
                words = how.replace("{}", f"{statistics.median(value for value, _ in alike):.3g}")
                found.append(Finding(kind, names, said_of(names, every, words), undoable))
        return found


def _has(found: Match, weight: Weight) -> bool:
    return any(guess.weight is weight for guess in found.guesses)


def _near_in_value(members: list[tuple[float, str]]) -> list[list[tuple[float, str]]]:
    groups: list[list[tuple[float, str]]] = []
    for member in sorted(members):
        if not groups or member[0] - groups[-1][-1][0] > 0.1 * abs(member[0]):
            groups.append([])
        groups[-1].append(member)
    return groups
