"""How templates show values. A null in numbers.json stands for NaN or infinity."""

import json
from collections.abc import Callable, Iterable, Iterator, MappingView
from functools import partial
from typing import Any, NoReturn

import jinja2
from jinja2.filters import do_float, do_int, do_round, sync_do_groupby, sync_do_unique

from innerproduct.report.tree import Node
from innerproduct.text import shortened, visible, visible_token

NOT_FINITE = "not finite"


class Formatted(str):
    """A number as text. Jinja reads `2 * n | count` as `2 * (n | count)`, which would print 12 as 1212."""

    def _refuse(self, _: object) -> NoReturn:
        raise TypeError(f"{str(self)!r} is text, and no longer a number. Calculate first, as in (2 * x) | fixed")

    __mul__ = __rmul__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse

    def __add__(self, other: str) -> str:
        return self._refuse(other) if isinstance(other, Formatted) else super().__add__(other)

    def lower(self) -> "Formatted":
        """`sort`, `min` and `max` compare this."""
        return Formatted(super().lower())


class Rounded(float):
    """What `round` gives. It is printed with every digit that it kept."""


def as_node(value: Any) -> Node:
    if isinstance(value, Node):
        return value
    text = shown(value)
    node = Node("text", text=visible(text))
    if isinstance(text, Formatted):
        node |= {"is_number": True, "exact": str(value).replace("−", "-")}
    elif node["text"] != text:
        node["exact"] = text  # for a link's address
    return Node("together", [node]) if isinstance(value, list) and len(text) <= 36 else node


def shown(value: Any) -> str:
    if isinstance(value, str):
        return value
    if value is None or isinstance(value, bool):
        return {None: NOT_FINITE, True: "yes", False: "no"}[value]
    if isinstance(value, list | tuple | range | Iterator | MappingView):
        return "[" + ", ".join(map(shown, value)) + "]"  # type: ignore[arg-type]
    if isinstance(value, float):
        # A value with so few digits was typed or rounded, and each of them is meant.
        if isinstance(value, Rounded) or value == float(f"{value:.9g}"):
            return _signed((f"{value:,}" if abs(value) >= 1e4 else repr(value)).removesuffix(".0"))
        return _signed(f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.4g}")
    if callable(value) and not isinstance(value, jinja2.Undefined):
        raise TypeError(f"{getattr(value, '__name__', value)} is a function here, and no value")
    return _signed(str(value)) if isinstance(value, int) else str(value)


def _signed(text: str) -> Formatted:
    """A true minus sign, and none before a value that is shown as zero."""
    return Formatted(text.lstrip("-") if not text.strip("-0.%") else text.replace("-", "−"))


def count(value: float | None) -> str:
    return fixed(value, 0)


def fixed(value: float | list[Any] | None, places: int = 2) -> str:
    if isinstance(value, list):
        return "[" + ", ".join(fixed(item, places) for item in value) + "]"
    return NOT_FINITE if value is None else _signed(f"{value:,.{places}f}")


def digits(value: float | None, significant: int = 2) -> str:
    if value is None:
        return NOT_FINITE
    return count(value) if 10**significant <= abs(value) < 1e9 else _signed(f"{value:.{significant}g}")


def percent(value: float | None, places: int = 1) -> str:
    """Never 0% or 100% unless it is exactly that."""
    if value is None:
        return NOT_FINITE
    text, step = f"{value:z,.{places}%}", 10.0 ** -(places + 2)
    for end in (-1, 0, 1):
        if value != end and text == f"{end:.{places}%}":
            sign, bound = ("<", end + step) if value > end else (">", end - step)
            return _signed(f"{sign}{bound:.{places}%}")
    return _signed(text)


def chance(value: float | None) -> str:
    """A percentage with three significant digits, however small."""
    return percent(value) if value is None or value >= 0.1 else Formatted(f"{digits(100 * value, 3)}%")


def scaled(value: float | None, unit: str = "") -> str:
    """With a decimal prefix: 68.72 GFLOP, 268.44 MB."""
    if value is None:
        return "not counted"
    power = min((len(str(int(float(f"{abs(value):.5g}")))) - 1) // 3, 6)
    number = _signed(f"{value / 1000**power:,.2f}" if power else f"{value:.5g}")
    return Formatted(f"{number} {' kMGTPE'[power].strip()}{unit}".strip())


def plural(number: int, singular: str, many: str | None = None) -> str:
    return Formatted(f"{_signed(f'{number:,}')} {singular if number == 1 else many or singular + 's'}")


def token(text: str, most: int = 40) -> Node:
    return Node("token", text=shortened(visible_token(text), most))


def tokens(texts: list[str], most: int = 24) -> Node:
    more = [f"and {len(texts) - most:,} more"] if len(texts) > most else []
    return joined([*map(token, texts[:most]), *more], " ")


def code(value: Any, most: int = 120) -> Node:
    return Node("code", text=shortened(visible(value if isinstance(value, str) else shown(value)), most))


def shape(sizes: Iterable[int]) -> Node:
    return Node("shape", text="[" + ", ".join(map(str, sizes)) + "]")


def quoted(text: str, most: int = 200) -> Node:
    return joined(["“", Node("quoted", text=shortened(visible(text), most)), "”"], "")


def tag(text: str) -> Node:
    """A small label to search by, which the PDF leaves out."""
    return Node("tag", text=visible(text))


def joined(items: Iterable[Any], separator: str = ", ", last: str | None = None) -> Node:
    nodes, parts = [as_node(item) for item in items], []
    for index, node in enumerate(nodes):
        parts += [Node("text", text=last if last and index == len(nodes) - 1 else separator)] if index else []
        parts += node["children"] if node["kind"] == "span" else [node]
    return Node("span", parts)


def together(items: Iterable[Any]) -> Node:
    """Joined, and kept on one line."""
    return Node("together", joined(items, "")["children"])


def listed(items: Iterable[Any], most: int = 12) -> Node:
    """As in "a, b and c"."""
    every = list(items)
    return joined(
        every if len(every) <= most else [*every[: most - 1], f"{len(every) - most + 1:,} more"], last=" and "
    )


def span(values: Iterable[float | None], style: str = "fixed", *arguments: Any) -> str:
    """From the least to the greatest, or the one value where they are shown alike."""
    every = list(values)
    finite = [value for value in every if value is not None]
    ends = [FILTERS[style](end(finite, default=None), *arguments) for end in (min, max)]
    return " to ".join(dict.fromkeys(ends)) + (f", or {NOT_FINITE}" if 0 < len(finite) < len(every) else "")


def _round(value: float | None, *arguments: Any, **named: Any) -> float | None:
    rounded = None if value is None else do_round(value, *arguments, **named)
    return Rounded(rounded) if isinstance(rounded, float) else rounded


def _without_fallback(convert: Callable[..., Any]) -> Callable[..., Any]:
    """Jinja's `int` and `float` give 0 for whatever they cannot read."""

    def converted(value: Any, default: Any = None, *arguments: Any, **named: Any) -> Any:
        number = convert(value, default, *arguments, **named)
        if number is None and value is not None:
            raise ValueError(f"{shortened(str(value), 40)!r} is not a number")
        return number

    return converted


# Jinja's own ignore case unless told, and so would count " Paris" and " paris" as one token.
@jinja2.pass_environment
def _unique(environment: jinja2.Environment, items: Any, case_sensitive: bool = True, attribute: Any = None) -> Any:
    return sync_do_unique(environment, items, case_sensitive, attribute)


@jinja2.pass_environment
def _groupby(environment: jinja2.Environment, items: Any, *arguments: Any, **named: Any) -> Any:
    return sync_do_groupby(
        environment, items, *arguments, **({} if arguments[2:] else {"case_sensitive": True}) | named
    )


_NUMBERS = (count, fixed, digits, percent, chance, scaled, plural, span, shown)
_TEXT = (token, tokens, code, shape, quoted, shortened, tag, joined, together, listed)
FILTERS: dict[str, Callable[..., Any]] = {function.__name__: function for function in (*_NUMBERS, *_TEXT)}
# In place of those of Jinja's filters that could print a wrong number, or that mark their text as markup.
REPLACEMENTS: dict[str, Callable[..., Any]] = {
    "round": _round,
    "int": _without_fallback(do_int),
    "float": _without_fallback(do_float),
    "unique": _unique,
    "groupby": _groupby,
    "tojson": partial(json.dumps, ensure_ascii=False, sort_keys=True),
    **dict.fromkeys(("e", "escape", "forceescape", "urlize"), str),
}
