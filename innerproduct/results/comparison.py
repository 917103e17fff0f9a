"""Two checkpoints compared, with the verdict already decided."""

from dataclasses import dataclass, field
from typing import Any

from innerproduct.results.moved import moved_numbers
from innerproduct.results.numbers import Numbers
from innerproduct.results.outcome import Outcome


@dataclass(frozen=True)
class Comparison:
    numbers: Numbers
    tables: dict[str, Any] = field(default_factory=dict)

    def outcome(self) -> Outcome:
        return Outcome.of(self.numbers, self.tables)


def listed(a: str, b: str, outcome: Outcome, models: dict[str, Numbers]) -> Numbers:
    """As an item of `comparisons` in numbers.json. Only here are the models' names known."""
    moved = moved_numbers(models[a], models[b])
    return {"a": a, "b": b, "tensors": [], "first_divergence": None, **outcome.stored(), **moved}


def verdict_lines(comparisons: list[Numbers]) -> list[str]:
    """For the terminal, worst first."""
    return []
