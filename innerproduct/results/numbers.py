"""Read numbers.json, and name its numbers: rank.top[0].score, or pairs.pairs[a=" big"][b=" large"].closeness."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from innerproduct.base.errors import UserError, check_format, suggest
from innerproduct.results.outcome import Outcome
from innerproduct.results.stored import Measurements, Numbers, steps_of

FORMAT = 1

QUOTED = r'"(?:[^"\\]|\\.)*"'
PART = re.compile(
    rf"\.?(?P<key>[^.\[\]\s]+)|\[(?:(?P<index>-?\d+)|(?P<every>\*)|(?P<name>{QUOTED})"
    rf"|(?P<field>\w+)=(?P<value>{QUOTED}|[^\]\"]*))\]"
)


class NoResult(Exception):
    """The path leads into a step that was skipped or that failed. The message is the reason."""


class NoSuchItem(UserError):
    """The name is a good one, but this list has no such item."""


def parse_numbers(content: bytes, origin: str) -> Numbers:
    try:
        numbers = json.loads(content)
        found = numbers["format"]
    except (ValueError, KeyError, TypeError, RecursionError):
        raise UserError(f"{origin} is not a numbers.json of innerproduct.") from None
    check_format(origin, found, FORMAT)
    return numbers


def split_path(path: str) -> list[re.Match[str]]:
    parts: list[re.Match[str]] = []
    position = 0
    while position < len(path) or not parts:
        part = PART.match(path, position)
        if part is None:
            raise UserError(f"{path!r} is not the name of a number. One looks like rank.top[0].score.")
        parts.append(part)
        position = part.end()
    return parts


def look_up(numbers: Mapping[str, Any], path: str) -> Any:
    return _follow(numbers, split_path(path), path)


def _follow(value: Any, parts: list[re.Match[str]], path: str) -> Any:
    if isinstance(value, dict) and (outcome := Outcome.read(value)).reason is not None:
        raise NoResult(f"the step {'was skipped' if outcome.failed is None else 'failed'}: {outcome.reason}")
    if not parts or value is None:
        return value
    part, rest = parts[0], parts[1:]
    so_far = path[: part.start()] or "the results"
    if key := part["key"] or (part["name"] and _unquoted(part["name"])):
        if not isinstance(value, dict) or key not in value:
            hint = suggest(key, value) if isinstance(value, dict) else "Pick an item of a list first, as in [0]."
            raise UserError(f"{path} names no number: {so_far} has no {key!r}. {hint}")
        return _follow(value[key], rest, path)
    if not isinstance(value, list):
        raise UserError(f"{path} names no number: {so_far} is not a list. Remove {part[0]}.")
    if part["every"]:
        return [_follow(item, rest, path) for item in value]
    if part["index"]:
        if not -len(value) <= int(part["index"]) < len(value):
            raise NoSuchItem(f"{path} names no number: {so_far} has {len(value)} items, counted from 0.")
        return _follow(value[int(part["index"])], rest, path)
    field, wanted = part["field"], _unquoted(part["value"])
    items = [item for item in value if isinstance(item, dict)]
    if items and field not in items[0]:
        raise UserError(f"{path} names no number: the items of {so_far} have no {field!r}. {suggest(field, items[0])}")
    chosen = [item for item in items if str(item.get(field)) == wanted]
    if not chosen:
        known = {str(item.get(field)) for item in items}
        raise NoSuchItem(
            f"{path} names no number: no item of {so_far} has {field}={wanted!r}. {suggest(wanted, known)}"
        )
    if rest and rest[0]["field"]:
        return _follow(chosen, rest, path)
    if len(chosen) > 1:
        raise UserError(f"{path} fits {len(chosen)} items of {so_far}. Add another [field=value].")
    return _follow(chosen[0], rest, path)


def _unquoted(text: str) -> str:
    try:
        return json.loads(text) if text.startswith('"') else text
    except ValueError:
        return text[1:-1]


def leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Every single value, with its name."""
    if isinstance(value, dict) and value:
        for key, item in value.items():
            step = f".{key}" if re.fullmatch(r"[^.\[\]\s]+", key) else f"[{json.dumps(key, ensure_ascii=False)}]"
            yield from leaves(item, (path + step).removeprefix("."))
    elif isinstance(value, list) and value:
        for index, item in enumerate(value):
            yield from leaves(item, f"{path}[{index}]")
    else:
        yield path, value


def failures(numbers: Measurements) -> list[tuple[str, str]]:
    results: list[tuple[str, Mapping[str, Any]]] = [
        *(
            (f"{name}: {step}", result)
            for name, model in numbers["models"].items()
            for step, result in steps_of(model).items()
        ),
        *numbers["foundations"].items(),
        *((f"comparing {pair['a']} with {pair['b']}", pair) for pair in numbers["comparisons"]),
    ]
    return [(place, reason) for place, result in results if (reason := Outcome.read(result).failed) is not None]


def tally_labels(tally: dict[str, int]) -> dict[str, str]:
    """Each verdict as it reads after its count."""
    differs = "differs" if tally["differs"] == 1 else "differ"
    return {"reproduced": "reproduced", "differs": differs, "not run": "not run"}


def tally_sentence(tally: dict[str, int]) -> str:
    return ", ".join(f"{tally[verdict]} {label}" for verdict, label in tally_labels(tally).items())
