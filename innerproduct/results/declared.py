"""What a step declares about its own numbers, in constants that are read without running it.

KEY_NUMBERS = ["target.probability", "top[token].score"]
MARGINS = {"blocks[*].rank": "rank", "drift": "rounding", "accuracy": 0.01}
SIDE_BY_SIDE = {"sums": ["lead"], "heads": ["blocks[block].heads[*]"]}
SUBJECT = ["token"]
"""

import ast
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from innerproduct.base.errors import UserError
from innerproduct.config.steps import is_shipped, parse
from innerproduct.results.numbers import leaves
from innerproduct.results.stored import StepResult

# How far another machine may move a number. ROUNDING is for one that measures rounding itself, and may move freely.
# RANK is for a place among many scores that are nearly equal. A number is a distance in the value's own unit.
ROUNDING, RANK = "rounding", "rank"
Margin = str | float
CONSTANTS = ("KEY_NUMBERS", "MARGINS", "SIDE_BY_SIDE", "SUBJECT")
# A key, every item of a list, the items before this row's own, or each item under the values of some of its fields.
PART = re.compile(r"\.?[^.\[\]]+|\[\*\]|\[<\]|(?:\[\w+\])+")


@dataclass(frozen=True)
class Declared:
    key_names: list[str] | None = None  # None stands for every number that is in no list
    margins: dict[str, Margin] = field(default_factory=dict)
    side_by_side: dict[str, list[str]] = field(default_factory=dict)  # groups of names, each in one unit
    subject: list[str] = field(default_factory=list)  # keys in which two results must agree to be set side by side

    def key_numbers(self, result: StepResult) -> dict[str, float]:
        """Those that a comparison of two models sets side by side, by name."""
        if self.key_names is None:
            return {name: value for name, value in leaves(result) if "[" not in name and type(value) in (int, float)}
        return select(result, self.key_names)

    def margin(self, name: str) -> Margin | None:
        return self.margins.get(re.sub(r"\[\d+\]", "[*]", name))


def select(result: StepResult, names: list[str]) -> dict[str, float]:
    """The numbers that these declared names stand for, each by its own name."""
    found = (pair for name in names for pair in _select(result, PART.findall(name), ""))
    return {name: value for name, value in found if type(value) in (int, float)}


def read_declared(file: Path | None) -> Declared:
    """A shipped step has no key numbers unless it names them."""
    if file is None:
        return Declared([])
    assigned = {
        ast.unparse(node.targets[0] if isinstance(node, ast.Assign) else node.target): node.value
        for node in parse(file).body
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value
    }
    if "SIDE_BY_SIDE" not in assigned:  # alone, that plain word may mean anything
        assigned.pop("SUBJECT", None)
    try:
        names, margins, groups, subject = (ast.literal_eval(assigned.get(name, "None")) for name in CONSTANTS)
    except ValueError:
        raise UserError(f"{file}: {', '.join(CONSTANTS)} are read without running the step. Write them out.") from None
    if names is not None and not _are_names(names):
        raise UserError(f'{file}: KEY_NUMBERS must be a list of names, such as ["lead", "top[token].score"].')
    if margins is not None and not (isinstance(margins, dict) and all(map(_is_margin, margins.values()))):
        raise UserError(f'{file}: MARGINS must give each name a number, "{RANK}" or "{ROUNDING}".')
    subject = [] if subject is None else subject
    if groups is not None and not (isinstance(groups, dict) and all(map(_are_names, [*groups.values(), subject]))):
        raise UserError(f"{file}: SIDE_BY_SIDE must give each group a list of names, and SUBJECT must be one.")
    key_names = None if names is None and not is_shipped(file) else list(names or [])
    return Declared(key_names, margins or {}, groups or {}, subject)


def _are_names(names: object) -> bool:
    return isinstance(names, list | tuple) and all(
        isinstance(name, str) and "".join(PART.findall(name)) == name for name in names
    )


def _is_margin(margin: object) -> bool:
    return margin in (ROUNDING, RANK) or isinstance(margin, int | float)


def _select(value: Any, parts: list[str], name: str, row: int = 0) -> Iterator[tuple[str, Any]]:
    """A name that leads nowhere gives nothing, since a result's keys can depend on the model."""
    if not parts:
        yield name, value
        return
    part, *rest = parts
    if isinstance(value, dict) and part.lstrip(".") in value:
        yield from _select(value[part.lstrip(".")], rest, name + part)
    elif isinstance(value, list) and part.startswith("["):
        fields = re.findall(r"\w+", part)
        for index, item in enumerate(value[:row] if part == "[<]" else value):
            if not fields or (isinstance(item, dict) and item.keys() >= set(fields)):
                selector = "".join(f"[{key}={json.dumps(item[key], ensure_ascii=False)}]" for key in fields)
                yield from _select(item, rest, name + (selector or f"[{index}]"), index)
