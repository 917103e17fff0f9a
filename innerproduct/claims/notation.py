"""Numbers as people print them: 3.2 Million, –0.5, 99,5 %, > 99%, about 80 million. Reading one, and printing another
in the same way."""

import functools
import operator
import re
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import ROUND_HALF_UP, Decimal, localcontext

from innerproduct.base.errors import UserError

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


def _any_of(choices: Iterable[str]) -> str:
    """Words may be wrapped on to a new line."""
    return "|".join(map(re.escape, sorted(filter(None, choices), key=len, reverse=True))).replace("\\ ", r"\s+")


NUMBER = re.compile(
    rf"(?:(?P<qualifier>(?i:{_any_of([*BOUNDS, *ROUGHLY])}))\s*)?"
    rf"(?P<number>(?P<sign>[+{re.escape(MINUS)}])?(?=\.?[0-9])"
    # A point between groups needs two of them, or a decimal comma after it.
    rf"(?P<whole>[1-9][0-9]{{0,2}}(?P<group>[,_'’]|{SPACE}|\.(?=[0-9]{{3}}[.,][0-9]))[0-9]{{3}}(?:(?P=group)[0-9]{{3}})*"
    r"|[0-9]*)(?:(?P<mark>(?!(?P=group))[.,])(?P<fraction>[0-9]+))?"
    rf"(?:(?P<times>[eE]|{SPACE}*[×x·]{SPACE}*10\^?(?<=[\^0]))"
    rf"(?P<exponent>(?<!0)[+{re.escape(MINUS)}]?[0-9]{{1,3}}|[⁻⁺]?[⁰¹²³⁴⁵⁶⁷⁸⁹]{{1,3}}))?)"
    rf"(?:(?:\s|{SPACE})*(?P<unit>{_any_of(SYMBOLS)}|(?i:{_any_of(WORDS)})))?"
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
    def other_reading(self) -> str | None:
        """A lone comma, as in 1,024 or 0,94, means one thing in English and another elsewhere."""
        whole, group = self.parts["whole"], self.parts["group"]
        if group == "," and whole.count(",") == 1 and not self.parts["mark"]:
            return whole.replace(",", ".")
        lone = self.parts["mark"] == "," and not group and not self.parts["unit"]
        return f"[{whole}, {self.parts['fraction']}]" if lone else None

    def covers(self, measured: float, allowance: "Printed | None" = None) -> bool:
        """Both ends count. repr gives a float's shortest decimal: 0.545, not 0.54500000000000004."""
        with localcontext(prec=400):
            exact, margin = Decimal(repr(measured)), self._margin(allowance)
            if holds := BOUNDS.get(self.qualifier):
                return holds(exact + margin, self.value) or holds(exact - margin, self.value)
            return abs(exact - self.value) <= self._half_step() * self.unit + margin

    def reprint(self, measured: float, telling: bool = False) -> str:
        """In the same unit, precision and style. A bound keeps nothing but its unit and precision.

        With `telling`, a value that would come out as zero gets two digits.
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
            if telling and self.digits and 0 < abs(mantissa) < place / 2:
                place = Decimal(1).scaleb(mantissa.adjusted() - 1)
            mantissa = mantissa.quantize(place)
        whole, _, fraction = f"{abs(mantissa):,f}".partition(".")
        number = whole.replace(",", parts["group"] or "") if parts["whole"] or whole != "0" else ""
        minus = parts["sign"] if parts["sign"] not in (None, "+") else "-"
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
        raise UserError(
            f'{text!r} is not a printed number. Write one such as 0.55, "65,536", 95.2%, > 99% or about 80 million.'
        )
    sign = "-" if parts["sign"] and parts["sign"] in MINUS else ""
    whole, exponent = re.sub(r"&nbsp;|\D", "", parts["whole"]), (parts["exponent"] or "0").translate(RAISED)
    unit = SYMBOLS.get(parts["unit"] or "") or WORDS[" ".join(parts["unit"].lower().split())]
    return Printed(parts, Decimal(f"{sign}{whole}.{parts['fraction'] or ''}e{exponent}"), unit)
