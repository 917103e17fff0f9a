"""How templates show values. A null in numbers.json stands for NaN or infinity."""

from collections.abc import Callable, Iterable
from typing import Any

from innerproduct.report.tree import Node
from innerproduct.text import shortened, visible, visible_token

NOT_FINITE = "not finite"


def as_node(value: Any) -> Node:
    if isinstance(value, Node):
        return value
    text = Node("text", text=visible(shown(value)))
    return Node("together", [text]) if isinstance(value, list) and len(text["text"]) <= 36 else text


def shown(value: Any) -> str:
    if value is None or isinstance(value, bool):
        return {None: NOT_FINITE, True: "yes", False: "no"}[value]
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(shown, value)) + "]"
    if isinstance(value, float):
        return _signed(f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.4g}")
    return _signed(str(value)) if isinstance(value, int) else str(value)


def _signed(text: str) -> str:
    """A true minus sign, and none before a value that is shown as zero."""
    return text.lstrip("-") if not text.strip("-0.%") else text.replace("-", "−")


def count(value: float | None) -> str:
    return NOT_FINITE if value is None else _signed(f"{value:,.0f}")


def fixed(value: Any, places: int = 2) -> str:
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
    step = 10.0 ** -(places + 2)
    if 0 < value < step / 2:
        return f"<{step:.{places}%}"
    return f">{1 - step:.{places}%}" if 1 - step / 2 <= value < 1 else _signed(f"{value:,.{places}%}")


def scaled(value: float | None, unit: str = "") -> str:
    """With a decimal prefix: 68.72 GFLOP, 268.44 MB."""
    if value is None:
        return "not counted"
    power = min((len(str(int(float(f"{abs(value):.5g}")))) - 1) // 3, 6)
    number = f"{value / 1000**power:,.2f}" if power else f"{value:.0f}"
    return f"{number} {' kMGTPE'[power].strip()}{unit}".strip()


def plural(number: int, one: str, many: str | None = None) -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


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
    finite = [value for value in values if value is not None]
    ends = [FILTERS[style](end(finite, default=None), *arguments) for end in (min, max)]
    return " to ".join(dict.fromkeys(ends))


FILTERS: dict[str, Callable[..., Any]] = {
    one.__name__: one
    for one in (
        count,
        fixed,
        digits,
        percent,
        scaled,
        plural,
        token,
        tokens,
        code,
        shape,
        quoted,
        tag,
        joined,
        together,
        listed,
        span,
    )
} | {"shown": shown, "shortened": shortened}
