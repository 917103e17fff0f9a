"""What a step hands back."""

from dataclasses import dataclass, field
from typing import Any

from innerproduct.base.errors import DoesNotApply

__all__ = ["DoesNotApply", "Result"]


@dataclass
class Result:
    """`numbers` goes into numbers.json. Each table, a list of rows or a DataFrame, becomes <name>.csv."""

    numbers: dict[str, Any]
    tables: dict[str, Any] = field(default_factory=dict)
