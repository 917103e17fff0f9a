"""From a filled template to the tree.

A value that Jinja prints is swapped for a placeholder, and comes back only after the Markdown has been parsed. So data
is never markup.
"""

import re
from collections.abc import Callable
from functools import cache
from itertools import count
from urllib.parse import quote, unquote

from markdown_it import MarkdownIt
from markdown_it.common.normalize_url import normalizeLink, validateLink
from markdown_it.token import Token
from markdown_it.tree import SyntaxTreeNode
from markupsafe import Markup
from mdit_py_plugins.dollarmath import dollarmath_plugin

from innerproduct.base.errors import UserError
from innerproduct.report.tree import BLOCKS, Node, text_of
from innerproduct.text import shortened

# All in private-use characters, its digits too: no filter can take a placeholder for a number, or make another of it.
PLACEHOLDER = re.compile("\ue000([\ue030-\ue039]+)\ue001")
HIDE_DIGITS = {ord(digit): 0xE000 + ord(digit) for digit in "0123456789"}
SHOW_DIGITS = {hidden: digit for digit, hidden in HIDE_DIGITS.items()}
CAPTION = "Table: "
SIMPLE = {"strong": "strong", "em": "em", "list_item": "item", "blockquote": "quote"}
ALIGNMENTS = {"text-align:right": "right", "text-align:center": "center"}


def _placeholder(place: int) -> str:
    return f"\ue000{str(place).translate(HIDE_DIGITS)}\ue001"


def _place(hidden: str) -> int:
    return int(hidden.translate(SHOW_DIGITS))


class _Markdown(MarkdownIt):
    def normalizeLink(self, url: str) -> str:
        """An address is encoded later, once its values are back in it."""
        return url


class Parser:
    def __init__(self) -> None:
        self._held: list[Node] = []
        self._markdown = _Markdown("commonmark", {"html": False}).enable("table")
        self._markdown.use(dollarmath_plugin, allow_space=False, allow_digits=False)  # "$5 or $10" is text
        self._values: list[Node] = []  # those of the passage that is being converted
        self._unplaced: set[int] = set()
        self._tree = cache(lambda parse, text: SyntaxTreeNode(parse(text)))

    def hold(self, node: Node) -> Markup:
        self._held.append(node)
        placeholder = _placeholder(len(self._held) - 1)
        return Markup(f"\n\n{placeholder}\n\n" if node["kind"] in BLOCKS else placeholder)

    def plain(self, source: str) -> str:
        """With each value's text in its place."""
        return PLACEHOLDER.sub(lambda found: str(self._held[_place(found[1])]), str(source))

    def blocks(self, source: str) -> list[Node]:
        nodes: list[Node] = []
        for node in self._read(self._markdown.parse, str(source)):
            if node["kind"] == "table" and nodes and nodes[-1]["kind"] == "caption":
                node["title"] = nodes.pop()["children"]
            nodes += node["children"] if node["kind"] == "blocks" else [node]
        return nodes

    def inline(self, source: str) -> list[Node]:
        return self._read(self._markdown.parseInline, " ".join(str(source).split()))

    def _read(self, parse: Callable[[str], list[Token]], source: str) -> list[Node]:
        found = list(PLACEHOLDER.finditer(source))
        self._values, self._unplaced = [self._held[_place(match[1])] for match in found], set(range(len(found)))
        for place in range(1, len(found)):
            touching = found[place - 1].end() == found[place].start()
            if touching and self._values[place - 1].get("is_number") and self._values[place].get("is_number"):
                mend = "A line that ends in {% ... %} loses its line end. Put a space between them, or use `join`."
                raise UserError(f"a template prints two numbers as one, in {self._line(found[place])}. {mend}")
        # With its placeholders numbered afresh, a passage is the same text for most models, and is parsed once.
        places = count()
        nodes = self._convert_all(self._tree(parse, PLACEHOLDER.sub(lambda _: _placeholder(next(places)), source)))
        if self._unplaced:
            line = self._line(found[min(self._unplaced)])
            mend = "A formula or a link's title cannot hold one, nor can a cell past a table's last column."
            raise UserError(f"a template puts a value where it cannot be shown, in {line}. {mend}")
        return nodes

    def _line(self, value: re.Match[str]) -> str:
        before, after = value.string[: value.start()], value.string[value.start() :]
        return repr(shortened(self.plain(before.rpartition("\n")[2] + after.partition("\n")[0]), 160))

    def _value(self, hidden: str) -> Node:
        self._unplaced.discard(_place(hidden))
        return self._values[_place(hidden)]

    def _convert_all(self, parent: SyntaxTreeNode) -> list[Node]:
        nodes = [node for child in parent.children for node in self._convert(child)]
        return [part for node in nodes for part in (node["children"] if node["kind"] == "span" else [node])]

    def _convert(self, source: SyntaxTreeNode) -> list[Node]:
        match source.type:
            case "text":
                pieces = enumerate(PLACEHOLDER.split(source.content))
                return [self._value(text) if place % 2 else Node("text", text=text) for place, text in pieces if text]
            case "softbreak" | "hardbreak":
                return [Node("text", text=" ")]
            case "code_inline" | "fence" | "code_block":
                text = PLACEHOLDER.sub(lambda found: str(self._value(found[1])), source.content)
                return [Node("code" if source.type == "code_inline" else "listing", text=text)]
            case "math_inline" | "math_block" | "math_block_label":
                return [Node("math", text=source.content.strip(), block=source.type != "math_inline")]
            case "image":
                raise UserError(f"a template holds the image {source.attrs['src']}. Use `figure` to show a plot.")
            case "table":
                return [self._table(source)]
            case "paragraph":
                return [self._paragraph(source)]
            case "heading":
                return [Node("heading", self._convert_all(source), level=int(source.tag[1]))]
            case "bullet_list" | "ordered_list":
                return [Node("list", self._convert_all(source), numbers=_item_numbers(source))]
            case "link":
                return [self._link(source)]
        return [Node(SIMPLE.get(source.type, "span"), self._convert_all(source))]

    def _paragraph(self, source: SyntaxTreeNode) -> Node:
        children = self._convert_all(source)
        if len(children) == 1 and children[0]["kind"] in BLOCKS:
            return children[0]
        if source.children and source.children[0].content.startswith(CAPTION):
            return Node("caption", [Node("text", text=children[0]["text"].removeprefix(CAPTION)), *children[1:]])
        return Node("span" if source.hidden else "paragraph", children)

    def _link(self, source: SyntaxTreeNode) -> Node:
        def filled(found: re.Match[str]) -> str:
            text = (value := self._value(found[1])).get("exact", str(value))
            # At the start, a value is an address. Further on, it must not end the path or the query.
            return quote(text, safe="/:@%=,", errors="replace") if found.start() else text

        children, address = self._convert_all(source), PLACEHOLDER.sub(filled, str(source.attrs["href"]))
        if text_of(children).startswith("^"):
            raise UserError(f"a template holds the footnote [{text_of(children)}]. There are none: use `note`.")
        if address.startswith("term:"):
            return Node("term", children, name=unquote(address.removeprefix("term:")) or text_of(children).lower())
        if not validateLink(address := normalizeLink(address)):
            raise UserError(f"a template links to {shortened(address, 80)!r}, which is not a page's address.")
        return Node("link", children, address=address)

    def _table(self, source: SyntaxTreeNode) -> Node:
        rows = [row for section in source.children for row in section.children]
        align = [ALIGNMENTS.get(str(cell.attrs.get("style")), "left") for cell in rows[0].children]
        converted = [Node("row", [Node("cell", self._convert_all(cell)) for cell in row.children]) for row in rows]
        return Node("table", converted, align=align, title=[])


def _item_numbers(source: SyntaxTreeNode) -> list[int]:
    """As typed, unless all are the same, which is Markdown's way to ask for counting. Bullets have none."""
    typed = [int(item.info) for item in source.children if item.info]
    return typed if len(set(typed)) != 1 else list(range(typed[0], typed[0] + len(typed)))
