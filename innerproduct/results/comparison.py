"""Two checkpoints compared, with the verdict already decided."""

import math
from dataclasses import dataclass, field
from typing import Any, cast

from innerproduct.base.tables import Rows
from innerproduct.results.moved import moved_numbers
from innerproduct.results.outcome import Outcome, plain
from innerproduct.results.stored import ModelResults
from innerproduct.results.stored_comparison import Evidence, ListedComparison, StoredComparison, TensorChange

IDENTICAL, ROUNDING, QUANTISED, CHANGED, FAULTY = VERDICTS = ("identical", "rounding", "quantised", "changed", "faulty")
# Gravest first: what stops a model, what is lost, what is misplaced, what is miscalculated, what is misread.
KINDS = (
    *("not-finite", "missing", "shape", "zeroed", "replaced", "damaged", "swapped", "transposed", "reordered"),
    *("offset", "scaled", "config", "tokenizer"),
)


class Record(dict[str, Any]):
    """A dataclass that is also the dict which numbers.json holds: `fault.kind` is `fault["kind"]`."""

    def __post_init__(self) -> None:
        self.update(vars(self))


@dataclass(frozen=True, eq=False)
class Fault(Record):
    kind: str
    where: list[str]  # tensors, in the reference's spelling, or settings
    confirmed: bool | None  # whether undoing this one brings the outputs closer; None where that cannot be told
    summary: str


@dataclass(frozen=True, eq=False)
class Effect(Record):
    """A figure is None where a model's scores are not finite."""

    tokens: int
    kl_mean: float | None  # KL(a ‖ b), in nats
    kl_error: float | None  # its standard error
    kl_max: float | None
    same_top: float | None
    perplexity_a: float | None
    perplexity_b: float | None


@dataclass(frozen=True)
class Comparison:
    verdict: str
    sentence: str
    faults: list[Fault] = field(default_factory=list)
    effect: Effect | None = None
    evidence: Evidence = field(default_factory=Evidence, repr=False)
    tables: dict[str, Rows] = field(default_factory=dict, repr=False)

    @property
    def numbers(self) -> StoredComparison:
        decided = {"verdict": self.verdict, "sentence": self.sentence, "faults": self.faults, "effect": self.effect}
        unchecked = self.verdict != FAULTY and bool(self.evidence.get("unchecked"))
        findings = {verdict: verdict == self.verdict and not unchecked for verdict in VERDICTS}
        findings |= {"unchecked": unchecked, "not_run": any(self.evidence.get("not_run", []))}
        return plain({**decided, **self.evidence, "findings": findings})

    def outcome(self) -> Outcome:
        return Outcome.of(self.numbers, self.tables)


def passes(comparison: StoredComparison, allow: str, max_kl: float | None) -> bool:
    """A KL that could not be measured is not under any limit."""
    kl = (comparison["effect"] or {}).get("kl_mean")
    return graveness(comparison) <= VERDICTS.index(allow) and (max_kl is None or (kl is not None and kl <= max_kl))


def graveness(comparison: StoredComparison) -> float:
    """One that has no verdict stands next to the faulty ones."""
    return VERDICTS.index(comparison["verdict"]) if comparison["verdict"] else VERDICTS.index(FAULTY) - 0.5


def listed(a: str, b: str, outcome: Outcome, models: dict[str, ModelResults]) -> ListedComparison:
    """As an item of `comparisons` in numbers.json. Only here are the models' names known."""
    blank = StoredComparison(verdict=None, faults=[], effect=None, tensors=[], first_divergence=None)
    stored = cast(StoredComparison, outcome.stored())
    return {"a": a, "b": b, **blank, **stored, **moved_numbers(models[a], models[b])}


def worst_first(comparisons: list[ListedComparison]) -> list[ListedComparison]:
    return sorted(comparisons, key=lambda pair: -graveness(pair))


def most_changed(tensors: list[TensorChange]) -> list[TensorChange]:
    """Those that are not identical: changes with a name first and casts last, each kind with its largest first."""

    def order(tensor: TensorChange) -> tuple[int, float]:
        size = math.inf if tensor["relative"] is None else tensor["relative"]
        return {"changed": 1, "cast": 2}.get(tensor["change"], 0), -size

    return sorted((tensor for tensor in tensors if tensor["change"] != IDENTICAL), key=order)


def verdict_lines(comparisons: list[ListedComparison]) -> list[str]:
    """For the terminal."""
    return [
        f"{pair['b']} against {pair['a']}. {pair.get('sentence') or f'Not compared: {Outcome.read(pair).reason}'}"
        for pair in worst_first(comparisons)
    ]
