"""Two checkpoints compared, with the verdict already decided."""

from dataclasses import dataclass, field
from typing import Any

from innerproduct.results.moved import moved_numbers
from innerproduct.results.numbers import Numbers
from innerproduct.results.outcome import Outcome, plain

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
    evidence: Numbers = field(default_factory=dict, repr=False)  # docs/compare.md lists its keys
    tables: dict[str, Any] = field(default_factory=dict, repr=False)

    @property
    def numbers(self) -> Numbers:
        decided = {"verdict": self.verdict, "sentence": self.sentence, "faults": self.faults, "effect": self.effect}
        return plain(decided | self.evidence)

    def outcome(self) -> Outcome:
        return Outcome.of(self.numbers, self.tables)


def passes(comparison: Numbers, allow: str, max_kl: float | None) -> bool:
    """A KL that could not be measured is not under any limit."""
    kl = (comparison["effect"] or {}).get("kl_mean")
    return graveness(comparison) <= VERDICTS.index(allow) and (max_kl is None or (kl is not None and kl <= max_kl))


def graveness(comparison: Numbers) -> float:
    """One that has no verdict stands next to the faulty ones."""
    return VERDICTS.index(comparison["verdict"]) if comparison.get("verdict") else VERDICTS.index(FAULTY) - 0.5


def listed(a: str, b: str, outcome: Outcome, models: dict[str, Numbers]) -> Numbers:
    """As an item of `comparisons` in numbers.json. Only here are the models' names known."""
    blank: Numbers = {"verdict": None, "faults": [], "effect": None, "tensors": [], "first_divergence": None}
    return {"a": a, "b": b, **blank, **outcome.stored(), **moved_numbers(models[a], models[b])}


def verdict_lines(comparisons: list[Numbers]) -> list[str]:
    """For the terminal, worst first."""
    return [
        f"{pair['b']} against {pair['a']}. {pair.get('sentence') or f'Not compared: {Outcome.read(pair).reason}'}"
        for pair in sorted(comparisons, key=lambda pair: -graveness(pair))
    ]
