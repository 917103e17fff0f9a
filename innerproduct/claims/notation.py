"""Values as people print them: 3.2 Million, –0.5, 99,5 %, > 99%, about 80 million, (2, 6), yes. Reading one, judging
whether a measured value would have been printed so, and printing it in the same way."""

import functools
import json
import operator
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from decimal import ROUND_HALF_UP, Decimal, localcontext
from typing import Any

from innerproduct.base.errors import UserError
from innerproduct.results.stored import Published

TRUTHS = {"yes": True, "true": True, "no": False, "false": False}
PREFIXES = {"k": 3, "K": 3, "M": 6, "G": 9, "T": 12, "P": 15}
SYMBOLS = {
    **dict.fromkeys(["", "FLOP", "FLOPs", "x", "×", "°"], Decimal(1)),
    **{
        prefix + base: Decimal(1).scaleb(power)
        for prefix, power in PREFIXES.items()
        for base in ("", "B", "FLOP", "FLOPs", "FLOPS")
    },
    **{prefix + "iB": Decimal(1024) ** (power // 3) for prefix, power in PREFIXES.items()},
    **{"%": Decimal("0.01"), "\\%": Decimal("0.01"), "％": Decimal("0.01"), "B": Decimal(10**9)},
}
# These are read in any letter case.
WORDS = {
    **{word: Decimal(10**power) for word, power in (("thousand", 3), ("million", 6), ("billion", 9), ("trillion", 12))},
    **{"bn": Decimal(10**9), "percent": SYMBOLS["%"], "per cent": SYMBOLS["%"], "bytes": Decimal(1)},
}
BOUNDS = {
    **dict.fromkeys([">", "\\>", "&gt;", "over", "above", "more than", "greater than"], operator.gt),
    **dict.fromkeys(["<", "\\<", "&lt;", "under", "below", "less than", "fewer than"], operator.lt),
    **dict.fromkeys([">=", "≥", "at least", "no less than", "not less than", "no fewer than"], operator.ge),
    **dict.fromkeys(["<=", "≤", "at most", "no more than", "not more than"], operator.le),
}
ROUGHLY = ("about", "around", "roughly", "approximately", "approx.", "nearly", "almost", "ca.", "~", "≈")
SPACE = r"(?:[ \u00a0\u202f\u2009]|&nbsp;|\\,)"
MINUS = "-−–"
RAISED = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺−–", "0123456789-+--")


class Unreadable(UserError):
    """The published value is not of the kind that was measured."""


def _any_of(choices: Iterable[str]) -> str:
    """Words may be wrapped on to a new line."""
    return "|".join(map(re.escape, sorted(filter(None, choices), key=len, reverse=True))).replace("\\ ", r"\s+")


UNIT = rf"{_any_of(SYMBOLS)}|(?i:{_any_of(WORDS)})"
NUMBER = re.compile(
    rf"(?:(?P<qualifier>(?i:{_any_of([*BOUNDS, *ROUGHLY])}))\s*)?"
    rf"(?P<number>(?P<sign>[+{re.escape(MINUS)}]?)(?=\.?[0-9])"
    # A point between groups needs two of them, or a decimal comma after it.
    rf"(?P<whole>[1-9][0-9]{{0,2}}(?P<group>[,_'’]|{SPACE}|\.(?=[0-9]{{3}}[.,][0-9]))[0-9]{{3}}(?:(?P=group)[0-9]{{3}})*"
    r"|[0-9]*)(?P<decimals>(?:(?P<mark>(?!(?P=group))[.,])(?P<fraction>[0-9]+))?)"
    rf"(?:(?P<times>[eE]|{SPACE}*[×x·]{SPACE}*10\^?(?<=[\^0]))"
    rf"(?P<exponent>(?<!0)[+{re.escape(MINUS)}]?[0-9]{{1,3}}|[⁻⁺]?[⁰¹²³⁴⁵⁶⁷⁸⁹]{{1,3}}))?)"
    rf"(?:(?:\s|{SPACE})*(?P<unit>{UNIT}))?"
)


@dataclass(frozen=True)
class Printed:
    parts: re.Match[str]
    digits: Decimal  # without the unit
    unit: Decimal

    @property
    def value(self) -> Decimal:
        with localcontext(prec=400):
            return self.digits * self.unit

    @property
    def qualifier(self) -> str:
        return " ".join((self.parts["qualifier"] or "").lower().split())

    @property
    def other_reading(self) -> Decimal | None:
        """A lone comma or point before three digits, as in 1,024 or 50.304, is read otherwise in other countries."""
        if not re.fullmatch(r"[1-9][0-9]{0,2}[.,][0-9]{3}", self.parts["whole"] + self.parts["decimals"]):
            return None
        return self.digits.scaleb(3 if self.parts["mark"] else -3)

    def covers(self, measured: float, allowance: "Printed | None" = None) -> bool:
        """Both ends count. repr gives a float's shortest decimal: 0.545, not 0.54500000000000004."""
        with localcontext(prec=400):
            exact, margin = Decimal(repr(measured)), self._margin(allowance)
            if holds := BOUNDS.get(self.qualifier):
                return holds(exact + margin, self.value) or holds(exact - margin, self.value)
            return abs(exact - self.value) <= self._half_step() * self.unit + margin

    def reprint(self, measured: float, telling: bool = False) -> str:
        """In the same unit, precision and style. A bound keeps nothing but its unit and precision.

        With `telling`, a value that would come out as zero or as 100% gets the digits that show that it is not.
        """
        parts, text = self.parts, self.parts.string
        with localcontext(prec=400, rounding=ROUND_HALF_UP):
            digits = Decimal(repr(measured)) / self.unit
            power = int(parts["exponent"].translate(RAISED)) if parts["exponent"] else 0
            if parts["exponent"] and digits:
                power = digits.adjusted() - self.digits.adjusted() + power if self.digits else digits.adjusted()
            mantissa = digits.scaleb(-power)
            rough = self._coarse_step().scaleb(-power) if self.qualifier in ROUGHLY else None
            if rough and abs((mantissa / rough).quantize(1) * rough - mantissa) <= abs(mantissa) / 11:
                mantissa = (mantissa / rough).quantize(1) * rough
            place = Decimal(1).scaleb(-len(parts["fraction"] or ""))
            if telling and 0 < abs(mantissa) < place / 2:
                place = Decimal(1).scaleb(mantissa.adjusted() - 1)
            elif telling and self.unit == SYMBOLS["%"] and 0 < 100 - mantissa <= place / 2:
                place = Decimal(1).scaleb((100 - mantissa).adjusted())
            mantissa = mantissa.quantize(place)
        whole, _, fraction = f"{abs(mantissa):,f}".partition(".")
        number = whole.replace(",", parts["group"] or "") if parts["whole"] or whole != "0" else ""
        minus = parts["sign"] if parts["sign"] not in ("", "+") else "-"
        mark = parts["mark"] or ("," if parts["group"] == "." else ".") * bool(fraction)
        number = (minus if mantissa < 0 else "+" * (parts["sign"] == "+")) + number + mark + fraction
        if parts["exponent"]:
            raised = not parts["exponent"][-1].isascii()
            number += parts["times"] + str(power).translate(
                str.maketrans("0123456789-", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻") if raised else {}
            )
        return text[: parts.start("number") * (self.qualifier not in BOUNDS)] + number + text[parts.end("number") :]

    def _half_step(self) -> Decimal:
        """Half of the last printed place. After "about", final zeros are no places, up to a tenth of the value."""
        half = Decimal(5).scaleb(int(self.digits.as_tuple().exponent) - 1)
        return max(half, min(self._coarse_step() / 2, abs(self.digits) / 10)) if self.qualifier in ROUGHLY else half

    def _coarse_step(self) -> Decimal:
        digits = self.digits if self.parts["mark"] else self.digits.normalize()
        return Decimal(1).scaleb(int(digits.as_tuple().exponent))

    def _margin(self, allowance: "Printed | None") -> Decimal:
        """A percentage is points of a value that is itself one, and a share of any other."""
        if allowance is None:
            return Decimal(0)
        return allowance.value * (abs(self.value) if allowance.unit == SYMBOLS["%"] != self.unit else 1)


@functools.lru_cache(1024)
def read_number(text: str) -> Printed:
    parts = NUMBER.fullmatch(text.strip())
    if parts is None or (parts["mark"] == "," and not parts["whole"]):
        raise Unreadable(
            f'{text!r} is not a printed number. Write one such as 0.55, "65,536", 95.2%, > 99% or about 80 million.'
        )
    sign = "-" if parts["sign"] and parts["sign"] in MINUS else ""
    whole, exponent = re.sub(r"&nbsp;|\D", "", parts["whole"]), (parts["exponent"] or "0").translate(RAISED)
    unit = SYMBOLS.get(parts["unit"] or "") or WORDS[" ".join(parts["unit"].lower().split())]
    return Printed(parts, Decimal(f"{sign}{whole}.{parts['fraction'] or ''}e{exponent}"), unit)


def agrees(published: Published, measured: Any, allowance: Printed | None = None) -> bool:
    """What was measured decides how it is read."""
    if isinstance(measured, dict):
        raise UserError(f"its number holds several values. Add one of: {', '.join(measured)}.")
    if isinstance(measured, list):
        items = published if isinstance(published, list) else _split(published)
        return len(items) == len(measured) and all(map(agrees, items, measured, [allowance] * len(items)))
    if measured is None or isinstance(published, list):
        return False
    if isinstance(measured, bool):
        if published.strip().lower() not in TRUTHS:
            raise Unreadable(f"its number is a yes or a no, and {published!r} is neither.")
        return TRUTHS[published.strip().lower()] == measured
    return published == measured if isinstance(measured, str) else read_number(published).covers(measured, allowance)


def as_published(published: Published, measured: Any, telling: bool = False) -> str | None:
    """The measured number, or list of numbers, as the published one was printed. None for anything else."""
    if isinstance(measured, list):
        items = published if isinstance(published, list) else _split(published)
        if not items:
            return None
        shown = [as_published(items[min(place, len(items) - 1)], item, telling) for place, item in enumerate(measured)]
        ends = "[]" if isinstance(published, list) else _brackets(published.strip()) or ("", "")
        return None if None in shown else ends[0] + ", ".join(map(str, shown)) + ends[1]
    if isinstance(measured, bool) or not isinstance(measured, int | float) or isinstance(published, list):
        return None
    try:
        return read_number(published).reprint(measured, telling)
    except Unreadable:  # an item past the end of a list that was too short to be read
        return None


def read_all_numbers(published: Published) -> list[Printed]:
    """Either as one number, or as a list of them."""
    if isinstance(published, list):
        return [number for item in published for number in read_all_numbers(item)]
    try:
        return [read_number(published)]
    except Unreadable:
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
