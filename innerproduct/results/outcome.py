"""What came of one job: a result, or why there is none."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, is_dataclass
from typing import Any

from innerproduct.base.tables import to_csv
from innerproduct.results.stored import StepResult

SKIPPED, FAILED = "skipped", "failed"
NOT_LISTED = "it is not among the steps that the model lists"  # a reason for skipping a step


@dataclass(frozen=True)
class Outcome:
    numbers: Any = field(default_factory=dict)  # a step's result, a comparison, or all the numbers
    files: dict[str, bytes] = field(default_factory=dict)  # tables and figures, by their names in the job's folder
    skipped: str | None = None
    failed: str | None = None

    @classmethod
    def of(cls, numbers: Mapping[str, Any], tables: Mapping[str, Any]) -> "Outcome":
        if reserved := numbers.keys() & {SKIPPED, FAILED}:
            raise ValueError(
                f"a step's numbers cannot hold the key {reserved.pop()!r}, which marks a step with no result"
            )
        return cls(
            plain(numbers), {file_name(name, "csv"): to_csv(plain(rows)).encode() for name, rows in tables.items()}
        )

    @classmethod
    def read(cls, stored: Mapping[str, Any]) -> "Outcome":
        """From a step's or a comparison's part of numbers.json."""
        skipped, failed = (reason if isinstance(reason := stored.get(key), str) else None for key in (SKIPPED, FAILED))
        return cls(dict(stored)) if skipped is failed is None else cls(skipped=skipped, failed=failed)

    @property
    def reason(self) -> str | None:
        """Why there is no result."""
        return self.skipped if self.failed is None else self.failed

    def stored(self) -> StepResult:
        """As numbers.json holds it."""
        return self.numbers if self.reason is None else {SKIPPED if self.failed is None else FAILED: self.reason}


def has_result(stored: Mapping[str, Any]) -> bool:
    return Outcome.read(stored).reason is None


@dataclass(frozen=True)
class Folder:
    """What one folder under results/ holds."""

    files: dict[str, bytes]
    plot_failure: str | None = None


def file_name(name: str, ending: str) -> str:
    return re.sub(r"[^\w@+-]", "_", name) + f".{ending}"


def plain(value: Any) -> Any:
    """As JSON can hold it. NaN and infinity become null."""
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if is_dataclass(value):
        return plain(vars(value))
    if hasattr(value, "itertuples"):  # a DataFrame
        return plain(value.to_dict("records"))
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    raise TypeError(f"a step's results can hold numbers, text, lists, dicts and tensors, not {type(value).__name__}")
