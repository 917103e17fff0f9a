"""A value as it was printed, and whether a measured one would have been printed so."""

import json
from contextlib import suppress
from typing import Any

from innerproduct.base.errors import UserError
from innerproduct.claims.notation import Printed, read_number

TRUTHS = {"yes": True, "true": True, "no": False, "false": False}


def agrees(published: Any, measured: Any, allowance: Printed | None = None) -> bool:
    """`published` is text, or a list of it. What was measured decides how it is read."""
    if isinstance(measured, dict):
        raise UserError(f"its number holds several values. Add one of: {', '.join(measured)}.")
    if isinstance(measured, list):
        items = published if isinstance(published, list) else _split(published)
        return len(items) == len(measured) and all(map(agrees, items, measured, [allowance] * len(items)))
    if measured is None or isinstance(published, list):
        return False
    if isinstance(measured, bool):
        if published.strip().lower() not in TRUTHS:
            raise UserError(f"its number is a yes or a no, and {published!r} is neither.")
        return TRUTHS[published.strip().lower()] == measured
    return published == measured if isinstance(measured, str) else read_number(published).covers(measured, allowance)


def as_published(published: Any, measured: Any, telling: bool = False) -> str | None:
    """The measured number, or list of numbers, as the published one was printed. None for anything else."""
    if isinstance(measured, list):
        items = published if isinstance(published, list) else _split(published)
        if not items:
            return None
        shown = [as_published(items[min(place, len(items) - 1)], one, telling) for place, one in enumerate(measured)]
        ends = "[]" if isinstance(published, list) else _brackets(published.strip()) or ("", "")
        return None if None in shown else ends[0] + ", ".join(map(str, shown)) + ends[1]
    if isinstance(measured, bool) or not isinstance(measured, int | float) or isinstance(published, list):
        return None
    try:
        return read_number(published).reprint(measured, telling)
    except UserError:  # an item past the end of a list that was too short to be read
        return None


def read_all_numbers(published: Any) -> list[Printed]:
    """Before anything is measured, so either as one number or as a list of them."""
    if isinstance(published, list):
        return [number for item in published for number in read_all_numbers(item)]
    try:
        return [read_number(published)]
    except UserError:
        if (items := _split(published)) == [published.strip()]:
            raise
        return read_all_numbers(items)


def is_among(published: str, measured: Any) -> bool:
    """For a word that a text quotes without its exact spelling as a token."""
    if not isinstance(measured, list):
        raise UserError("`among` needs a number that is a list.")
    return published.strip().lower() in [str(item).strip().lower() for item in measured]


def _brackets(text: str) -> str:
    return text[0] + text[-1] if text.startswith(("(", "[")) and text.endswith((")", "]")) else ""


def _split(text: str) -> list[str]:
    """The items of "(2, 6, 1024)" or "[[8, 1], [7, -5]]"."""
    text = text.strip()
    with suppress(ValueError, RecursionError):  # tokens, whose spaces and commas count
        if text.startswith('["') and all(isinstance(item, str) for item in json.loads(text)):
            return json.loads(text)
    inner = text[1:-1] if _brackets(text) else text
    items, depth = [""], 0
    for character in inner:
        depth += (character in "([") - (character in ")]")
        if character == "," and depth == 0:
            items.append("")
        else:
            items[-1] += character
    return [item.strip() for item in items if item.strip()]
