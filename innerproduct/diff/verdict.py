"""From what was found to a verdict. Nothing here reads a file, runs a model or looks at a sentence."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import TYPE_CHECKING

from innerproduct.results.comparison import CHANGED, FAULTY, IDENTICAL, KINDS, VERDICTS

if TYPE_CHECKING:
    from innerproduct.diff.align import Entry


class Severity(Enum):
    FAULT = "a fault, unless it is part of a rewrite that keeps the function"
    UNLESS_TRAINED = "a fault beside the same weights; training may do it, or mean it"
    UNEXPLAINED = "not known to be wrong, and not shown to be harmless"


@dataclass(frozen=True)
class Finding:
    """One difference that neither rounding nor quantising explains. `tensors` and `settings` say how to put it back
    into the mended model, and one that has neither cannot be undone."""

    kind: str
    where: list[str]
    summary: str
    severity: Severity = Severity.FAULT
    tensors: Mapping[str, "Entry | None"] = field(default_factory=dict)  # None for one that is absent
    settings: tuple[str, ...] = ()
    confirmed: bool | None = None

    @property
    def can_be_undone(self) -> bool:
        return bool(self.tensors or self.settings)


def worst(levels: Iterable[str]) -> str:
    return max(levels, key=VERDICTS.index, default=IDENTICAL)


def is_fault(finding: Finding, weights: str) -> bool:
    """`weights` is the level of the weights' own differences, apart from any fault."""
    if finding.severity is Severity.UNLESS_TRAINED:
        return weights != CHANGED or finding.confirmed is True
    return finding.severity is Severity.FAULT


def verdict(weights: str, findings: list[Finding], unchecked: bool) -> tuple[str, list[Finding]]:
    """With the faults, gravest first. A pass needs every difference explained, and nothing left unchecked."""
    faults = [finding for finding in findings if is_fault(finding, weights)]
    faults.sort(key=lambda fault: (KINDS.index(fault.kind), -len(fault.where)))
    return FAULTY if faults else CHANGED if findings or unchecked else weights, faults
