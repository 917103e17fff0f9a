"""Set archived values against measured ones: each is identical, within rounding, or different."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from innerproduct.results.declared import RANK, ROUNDING, Declared


@dataclass(frozen=True)
class Margin:
    """How far another processor can move a float that was computed in one dtype."""

    absolute: float
    relative: float  # a half-precision score moves in steps of up to 1/128 of its size
    # An absolute margin would let any small number pass, so it must be within a share of a size too.
    of_series: float  # that of the largest in its series, since the terms of a sum can cancel
    of_itself: float  # its own, for a probability, which is the exponential of a score and cannot cancel


MARGINS = {  # the finest first
    "float64": Margin(1e-9, 1e-9, 1e-6, 1e-6),
    "float32": Margin(2e-3, 1e-5, 0.02, 0.01),
    "float16": Margin(1e-2, 4e-3, 0.1, 0.03),
    "bfloat16": Margin(4e-2, 3e-2, 0.3, 0.1),
}
NOISE = 1e-12  # what a sum that cancels to zero can leave, even in float64
EXPONENTIAL = re.compile(r"probabilit|perplexity|(^|[._])kl(_|$)")
# Between two models these are rounding and nothing else where the models are the same.
DISTANCE, NEARLY_ZERO = re.compile(r"(^|[._])(kl(_\w+)?|gap)$"), 1e-4
# Beside a verdict that two ways of computing agree, these only say how large the rounding was.
AGREEING, OF_AGREEMENT = ("bit-identical", "within rounding"), ("verdict", "gap", "bound", "share_of_bound")
DECIMAL = re.compile(r"(-?\d+\.\d+(?:e[-+]?\d+)?|-?\d+e[-+]?\d+)")
ABSENT = "(absent)"


@dataclass(frozen=True)
class Change:
    name: str
    archived: Any
    now: Any


@dataclass
class Tally:
    identical: int = 0
    rounding: list[Change] = field(default_factory=list)
    different: list[Change] = field(default_factory=list)
    unchecked: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # by the reason


@dataclass(frozen=True)
class Rules:
    """What counts as agreement for one result."""

    margin: Margin | None  # None where only the same value agrees
    declared: Declared = field(default_factory=Declared)
    between_models: bool = False
    may_add_keys: bool = False  # as a later release may
    passed_over: frozenset[str] = frozenset()  # keys that are checked in another way

    def compare(self, tally: Tally, place: str, archived: Any, now: Any) -> None:
        sizes: dict[str, float] = defaultdict(float)
        for series, value in _floats(archived, ""):
            sizes[series] = max(abs(value), sizes[series])

        def walk(name: str, before: Any, after: Any, is_free: bool = False) -> None:
            whole = f"{place}{'.' * (name[:1] not in '[')}{name}"
            if isinstance(before, dict) and isinstance(after, dict):
                agree = before.get("verdict") in AGREEING and after.get("verdict") in AGREEING
                for key in before if self.may_add_keys else before | after:
                    if key not in self.passed_over:
                        inner = f"{name}.{key}".removeprefix(".")
                        walk(inner, before.get(key, ABSENT), after.get(key, ABSENT), agree and key in OF_AGREEMENT)
            elif isinstance(before, list) and isinstance(after, list):
                for index, pair in enumerate(zip(before, after, strict=False)):
                    walk(f"{name}[{index}]", *pair)
                if len(before) != len(after):
                    tally.different.append(Change(f"the length of {whole}", len(before), len(after)))
            elif before == after:
                tally.identical += 1
            elif self.margin and (is_free or self._is_rounding(self.margin, name, before, after, sizes[_series(name)])):
                tally.rounding.append(Change(whole, before, after))
            else:
                tally.different.append(Change(whole, before, after))

        walk("", archived, now)

    def compare_table(self, tally: Tally, file: str, archived: bytes, now: bytes) -> None:
        """A step's margins apply to its table as they would to a list of rows under the table's name."""
        if archived != now:
            folder, _, name = file.removesuffix(".csv").rpartition("/")
            cells = Tally()
            self.compare(cells, "", {name: _rows(archived)}, {name: _rows(now)})
            for change in cells.different:
                tally.different.append(
                    Change(change.name.replace(f".{name}", f"{folder}/{name}.csv", 1), change.archived, change.now)
                )

    def _is_rounding(self, margin: Margin, name: str, before: Any, after: Any, size: float) -> bool:
        if isinstance(before, str) and isinstance(after, str):
            return _is_same_text(margin, before, after)
        declared = self.declared.margin(name) or self.declared.margin(name.rpartition(".")[2])
        if declared == ROUNDING:
            return after != ABSENT
        if not {type(before), type(after)} <= {int, float}:
            return False
        gap = abs(before - after)
        if declared == RANK:
            return gap <= 10 * margin.absolute * before
        least = NEARLY_ZERO if self.between_models and DISTANCE.search(name) else declared or 0
        if gap <= float(least):
            return True
        if not isinstance(before, float):
            return False
        if EXPONENTIAL.search(name):
            return gap <= margin.of_itself * abs(before)
        return gap <= max(NOISE, min(margin.absolute + margin.relative * abs(before), margin.of_series * size))


EXACT = Rules(None)


def _floats(value: Any, series: str) -> Iterator[tuple[str, float]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _floats(item, _series(f"{series}.{key}".removeprefix(".")))
    elif isinstance(value, list):
        for item in value:
            yield from _floats(item, f"{series}[]")
    elif isinstance(value, float):
        yield series, value


def _series(name: str) -> str:
    return re.sub(r"\[\d+\]", "[]", name)


def _is_same_text(margin: Margin, before: str, after: str) -> bool:
    """A sentence or a table's list may print floats, each of which may also round the other way."""
    if "\ufffd" in before:  # the first release hid the bytes of half a character
        return re.sub("\ufffd+", "?", before) == re.sub(r"(\\x[0-9a-f]{2})+", "?", after)
    old, new = DECIMAL.split(before), DECIMAL.split(after)
    if old[::2] != new[::2] or not "".join(old[::2]).strip():
        return False
    size = max(abs(float(printed)) for printed in old[1::2])
    for printed, again in zip(old[1::2], new[1::2], strict=True):
        digits, _, power = printed.partition("e")
        last_place = 10.0 ** (int(power or 0) - len(digits.partition(".")[2]))
        allowed = min(margin.absolute + margin.relative * abs(float(printed)), margin.of_series * size)
        if abs(float(printed) - float(again)) > allowed + 1.001 * last_place:
            return False
    return True


def _rows(table: bytes) -> list[dict[str, Any]]:
    csv.field_size_limit(max(len(table), csv.field_size_limit()))
    rows = csv.DictReader(io.StringIO(table.decode(errors="replace"), newline=""), restkey="further cells")
    return [{column: _cell(text) for column, text in row.items()} for row in rows]


def _cell(text: Any) -> Any:
    with suppress(TypeError, ValueError):
        return float(text) if DECIMAL.fullmatch(text) else int(text)
    return text
