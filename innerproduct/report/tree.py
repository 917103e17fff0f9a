"""The report as a tree, which the HTML and the PDF are both drawn from.

Templates are Markdown. A value that Jinja prints is swapped for a placeholder, and comes back only after the Markdown
has been parsed. So data is never markup.
"""

import re
from collections.abc import Callable, Iterator
from functools import cache
from itertools import count
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode
from markupsafe import Markup
from mdit_py_plugins.dollarmath import dollarmath_plugin

from innerproduct.base.errors import UserError

PLACEHOLDER = re.compile("\ue000(\\d+)\ue001")
CAPTION = "Table: "
BLOCKS = {
    *("figure", "panels", "note", "details", "moving", "tally", "listing", "evidence", "glossary", "blocks"),
    *("screen", "searchable"),
}
SIMPLE = {"strong": "strong", "em": "em", "list_item": "item", "blockquote": "quote", "inline": "span"}
ALIGNMENTS = {"text-align:right": "right", "text-align:center": "center"}


class Node(dict[str, Any]):
    """`kind` says what it is, `text` holds its own text and `children` its parts."""

    def __init__(self, kind: str, children: list["Node"] | None = None, **fields: Any) -> None:
        super().__init__(kind=kind, children=children or [], **fields)


def walk(nodes: list[Node]) -> Iterator[Node]:
    for node in nodes:
        yield node
        yield from walk([*node.get("title", []), *node["children"]])


def text_of(nodes: list[Node]) -> str:
    return "".join(node.get("text", "") for node in walk(nodes))


class Parser:
    def __init__(self) -> None:
        self._held: list[Node] = []
        self._markdown = MarkdownIt("commonmark", {"html": False}).enable("table")
        self._markdown.use(dollarmath_plugin, allow_space=False, allow_digits=False)  # "$5 or $10" is text
        self._values: list[Node] = []  # those of the text that is being converted
        self._tree = cache(lambda parse, text: SyntaxTreeNode(parse(text)))

    def hold(self, node: Node) -> Markup:
        self._held.append(node)
        placeholder = f"\ue000{len(self._held) - 1}\ue001"
        return Markup(f"\n\n{placeholder}\n\n" if node["kind"] in BLOCKS else placeholder)

    def blocks(self, source: str) -> list[Node]:
        nodes: list[Node] = []
        for node in self._read(self._markdown.parse, str(source)):
            if node["kind"] == "table" and nodes and nodes[-1]["kind"] == "caption":
                node["title"] = nodes.pop()["children"]
            nodes += node["children"] if node["kind"] == "blocks" else [node]
        return nodes

    def inline(self, source: str) -> list[Node]:
        return self._read(self._markdown.parseInline, " ".join(str(source).split()))

    def _read(self, parse: Callable[[str], Any], source: str) -> list[Node]:
        """With its placeholders numbered afresh, a passage is the same text for most models, and is parsed once."""
        self._values, places = [self._held[int(number)] for number in PLACEHOLDER.findall(source)], count()
        return self._convert_all(self._tree(parse, PLACEHOLDER.sub(lambda _: f"\ue000{next(places)}\ue001", source)))

    def _convert_all(self, parent: SyntaxTreeNode) -> list[Node]:
        nodes = [node for child in parent.children for node in self._convert(child)]
        return [part for node in nodes for part in (node["children"] if node["kind"] == "span" else [node])]

    def _convert(self, source: SyntaxTreeNode) -> list[Node]:
        kind = source.type
        if kind == "text":
            pieces = PLACEHOLDER.split(source.content)
            return [self._values[int(p)] if i % 2 else Node("text", text=p) for i, p in enumerate(pieces) if p]
        if kind in ("softbreak", "hardbreak"):
            return [Node("text", text=" ")]
        if kind in ("code_inline", "fence", "code_block"):
            text = PLACEHOLDER.sub(lambda found: text_of([self._values[int(found[1])]]), source.content)
            return [Node("code" if kind == "code_inline" else "listing", text=text)]
        if kind.startswith("math_"):
            if PLACEHOLDER.search(source.content):
                raise UserError("a template puts a value inside a formula. Close the $ before it, and open another.")
            return [Node("math", text=source.content.strip(), block=kind != "math_inline")]
        if kind == "image":
            raise UserError(f"a template holds the image {source.attrs['src']}. Figures come from plots: use `figure`.")
        if kind == "table":
            return [self._table(source)]
        return self._container(source, self._convert_all(source))

    def _container(self, source: SyntaxTreeNode, children: list[Node]) -> list[Node]:
        kind = source.type
        if kind == "paragraph":
            if len(children) == 1 and children[0]["kind"] in BLOCKS:
                return children
            if source.children and source.children[0].content.startswith(CAPTION):
                return [Node("caption", [Node("text", text=children[0]["text"][len(CAPTION) :]), *children[1:]])]
            return [Node("span" if source.hidden else "paragraph", children)]
        if kind == "heading":
            return [Node("heading", children, level=int(source.tag[1]))]
        if kind in ("bullet_list", "ordered_list"):
            return [Node("list", children, ordered=kind == "ordered_list")]
        if kind == "link":
            if text_of(children).startswith("^"):
                raise UserError(f"a template holds the footnote [{text_of(children)}]. There are none: use `note`.")
            scheme, _, name = str(source.attrs["href"]).partition(":")
            if scheme == "term":
                return [Node("term", children, name=name.replace("%20", " ") or text_of(children).lower())]
            return [Node("link", children, address=source.attrs["href"])]
        return [Node(SIMPLE.get(kind, "span"), children)]

    def _table(self, source: SyntaxTreeNode) -> Node:
        rows = [row for section in source.children for row in section.children]
        align = [ALIGNMENTS.get(str(cell.attrs.get("style")), "left") for cell in rows[0].children]
        converted = [Node("row", [Node("cell", self._convert_all(cell)) for cell in row.children]) for row in rows]
        return Node("table", converted, align=align, title=[])
