"""A value as it was printed, and whether a measured one would have been printed so."""

import re
from dataclasses import dataclass
from decimal import Decimal, localcontext
from typing import Any

from innerproduct.base.errors import UserError

NUMBER = re.compile(
    r"(?P<digits>[+-]?(?:\d{1,3}(?:[,_ ]\d{3})+|\d+)?(?:\.\d+)?(?<=\d)(?:[eE][+-]?\d{1,3})?)\s*(?P<unit>.*)",
    re.ASCII,
)
PREFIXES = {"k": 3, "K": 3, "M": 6, "G": 9, "T": 12, "P": 15}
UNITS = {
    **{unit: Decimal(1) for unit in ("", "FLOP", "FLOPs", "bytes")},
    **{
        prefix + base: Decimal(1).scaleb(power)
        for prefix, power in PREFIXES.items()
        for base in ("", "B", "FLOP", "FLOPs")
    },
    **{prefix + "iB": Decimal(1024) ** (power // 3) for prefix, power in PREFIXES.items()},
    **{"%": Decimal("0.01"), "thousand": Decimal(10**3), "million": Decimal(10**6), "trillion": Decimal(10**12)},
    **dict.fromkeys(["B", "billion"], Decimal(10**9)),
}
TRUTHS = {"yes": True, "true": True, "no": False, "false": False}


@dataclass(frozen=True)
class Printed:
    value: Decimal
    half_step: Decimal  # half of the last printed place
    unit: Decimal

    def covers(self, measured: float, allowance: "Printed | None") -> bool:
        """Both ends count. repr gives a float's shortest decimal: 0.545, not 0.54500000000000004."""
        with localcontext(prec=400):
            return abs(Decimal(repr(measured)) - self.value) <= self.half_step + self._margin(allowance)

    def _margin(self, allowance: "Printed | None") -> Decimal:
        """A percentage is points of a value that is itself one, and a share of any other."""
        if allowance is None:
            return Decimal(0)
        return allowance.value * (abs(self.value) if allowance.unit == UNITS["%"] != self.unit else 1)


def read_number(text: str) -> Printed:
    match = NUMBER.fullmatch(text.strip().replace("−", "-").replace("\u00a0", " ").replace("\u202f", " "))
    if match is None or match["unit"] not in UNITS or re.match(r"[+-]?0,", match["digits"]):
        raise UserError(f'{text!r} is not a printed number. Write one such as 0.55, "65,536", 95.2% or 268 MB.')
    digits, unit = Decimal(re.sub(r"[,_\s]", "", match["digits"])), UNITS[match["unit"]]
    with localcontext(prec=400):
        return Printed(digits * unit, Decimal(5).scaleb(int(digits.as_tuple().exponent) - 1) * unit, unit)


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


def is_among(published: str, measured: Any) -> bool:
    """For a word that a text quotes without its exact spelling as a token."""
    if not isinstance(measured, list):
        raise UserError("`among` needs a number that is a list.")
    return published.strip().lower() in [str(item).strip().lower() for item in measured]


def _split(text: str) -> list[str]:
    """The items of "(2, 6, 1024)" or "[[8, 1], [7, -5]]"."""
    text = text.strip()
    inner = text[1:-1] if text[:1] in "([" and text[-1:] in ")]" else text
    items, depth = [""], 0
    for character in inner:
        depth += (character in "([") - (character in ")]")
        if character == "," and depth == 0:
            items.append("")
        else:
            items[-1] += character
    return [item.strip() for item in items if item.strip()]
