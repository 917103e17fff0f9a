"""The report as a tree, which the HTML and the PDF are both drawn from."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

# The kinds of node that stand alone, and never in a line of text.
BLOCKS = {
    *("figure", "panels", "note", "details", "moving", "tally", "listing", "evidence", "glossary", "blocks"),
    *("screen", "searchable", "shaded", "foreign"),
}


class Node(dict[str, Any]):
    """`kind` says what it is, `text` holds its own text and `children` its parts. The PDF's shell reads it as JSON."""

    def __init__(self, kind: str, children: list["Node"] | None = None, **fields: Any) -> None:
        super().__init__(kind=kind, children=children or [], **fields)

    def __str__(self) -> str:
        return text_of([self])


@dataclass(frozen=True)
class Table:
    """A CSV file that the report offers."""

    path: str  # under results/
    label: str
    content: bytes
    model: int | None  # its place among the report's models
    derived: bool = False  # made with the report from numbers.json, and not by a step


def walk(nodes: list[Node]) -> Iterator[Node]:
    waiting = nodes[::-1]
    while waiting:
        yield (node := waiting.pop())
        waiting += reversed([*node.get("title", []), *node["children"]])


def text_of(nodes: list[Node]) -> str:
    return "".join(node.get("text", "") for node in walk(nodes))
