"""What a step hands back, and how it reads the shipped inputs. Nothing here imports torch."""

from dataclasses import dataclass, field
from typing import Any

from innerproduct.base.errors import DoesNotApply, TooLong, UnevenTwin, UserError
from innerproduct.base.terminal import say
from innerproduct.config.cases import Case, Cases, read_cases, without_twins
from innerproduct.config.schema import load_schema

__all__ = [
    "Case",
    "Cases",
    "DoesNotApply",
    "Result",
    "TooLong",
    "UnevenTwin",
    "UserError",
    "default_input",
    "read_cases",
    "say",
    "without_twins",
]


@dataclass
class Result:
    """`numbers` goes into numbers.json. Each table, a list of rows or a DataFrame, becomes <name>.csv."""

    numbers: dict[str, Any]
    tables: dict[str, Any] = field(default_factory=dict)


def default_input(name: str) -> Any:
    """The user did not choose it, so it need not suit their model, and should never stop their run."""
    return load_schema("inputs")["properties"][name]["default"]
