"""From Pandoc's elements to the report's tree. What the page and the PDF cannot both show is an error."""

import re
from collections.abc import Callable, Iterable
from itertools import groupby
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from markdown_it.common.normalize_url import normalizeLink, validateLink

from innerproduct.base.errors import UserError
from innerproduct.base.paths import RESULTS
from innerproduct.config.article import Article
from innerproduct.report.article.helpers import ArticleHelpers
from innerproduct.report.article.pandoc import Element
from innerproduct.report.article.pictures import picture
from innerproduct.report.article.template import PADDING, PassageKeeper
from innerproduct.report.markdown import PLACEHOLDER
from innerproduct.report.tree import BLOCKS, Node, text_of, walk

Attributes = tuple[str, list[str], list[tuple[str, str]]]  # an id, classes, and the rest

KINDS = {"Emph": "em", "Strong": "strong", "BlockQuote": "quote"}
TAGS = {"Superscript": "sup", "Subscript": "sub", "Strikeout": "s", "Underline": "u"}
TAGS |= {"LineBreak": "br", "HorizontalRule": "hr"}
HTML_TAG = re.compile(r"<(?P<closes>/?)(?P<tag>sup|sub|s|u|b|i|em|strong|br) ?/?>", re.IGNORECASE)
TEX_FORMULA = re.compile(r"\\begin\{(?:equation|align|alignat|gather|multline|eqnarray|displaymath)\*?\}.*", re.DOTALL)
TEX_REFERENCE = re.compile(r"\\(?P<command>eqref|ref|autoref|[Cc]ref)\{(?P<name>[^{}]+)\}")
TEX_IGNORED = re.compile(r"\\(?:(?:re)?newcommand|providecommand|DeclareMathOperator|def|newpage|clearpage|noindent)\b")
UNCLOSED = re.compile(r"\$\$|\$[^\s$]*[\\{^]|[\\{^][^\s$]*\$|\\[a-zA-Z]+\{")
NUMBER = re.compile(r"[-−+<>]?[0-9][0-9,]*(?:\.[0-9]+)?(?:e[-−+]?[0-9]+)?%?")
ALIGNMENTS = {"AlignRight": "right", "AlignCenter": "center"}
NUMBERINGS = {"LowerAlpha": "a", "UpperAlpha": "A", "LowerRoman": "i", "UpperRoman": "I"}


def element(tag: str, children: list[Node] | None = None, **attributes: str) -> Node:
    """With no tag, it only marks a place."""
    return Node("element", children, tag=tag, attributes=attributes)


def text(words: str) -> Node:
    return Node("text", text=words)


class Converter:
    """A method for each kind of element, with its content as the arguments."""

    def __init__(self, article: Article, keeper: PassageKeeper, helpers: ArticleHelpers) -> None:
        self._article, self._keeper, self._helpers = article, keeper, helpers
        self._images = set(article.images())
        self.placed: set[str] = set()  # the placeholders that have come through Pandoc

    def all(self, elements: Iterable[Element]) -> list[Node]:
        opened: list[tuple[str, list[Node]]] = [("", [])]  # HTML tags that are not yet closed, with what each holds
        for item in elements:
            tag = HTML_TAG.fullmatch(item["c"][1]) if item["t"] in ("RawInline", "RawBlock") else None
            if tag is None:
                for node in self._convert(item):
                    _append(opened[-1][1], node)
            elif tag["tag"].lower() == "br":
                opened[-1][1].append(element("br"))
            elif not tag["closes"]:
                opened.append((tag["tag"].lower(), []))
            elif opened[-1][0] == tag["tag"].lower():
                name, children = opened.pop()
                kind = {"b": "strong", "strong": "strong", "i": "em", "em": "em"}.get(name)
                opened[-1][1].append(Node(kind, children) if kind else element(name, children))
            else:
                raise self._not_markdown(tag[0])
        if opened[1:]:
            raise self._not_markdown(f"<{opened[1][0]}>")
        return opened[0][1]

    def inline(self, blocks: list[Element]) -> list[Node]:
        """Paragraphs run together, for a caption."""
        nodes: list[Node] = []
        for block in self.all(blocks):
            for node in [text(" " * bool(nodes)), *block["children"]] if block["kind"] == "paragraph" else [block]:
                _append(nodes, node)
        return nodes

    def _convert(self, item: Element) -> list[Node]:
        kind, content = item["t"], item.get("c", [])
        if kind in KINDS:
            return [Node(KINDS[kind], self.all(content))]
        if kind in TAGS:
            return [element(TAGS[kind], self.all(content))]
        if kind == "SmallCaps":
            return [Node("element", self.all(content), tag="span", attributes={"class": "caps"}, look="caps")]
        if kind in ("Space", "SoftBreak"):
            return [text(" ")]
        method = getattr(self, "_" + re.sub("(?<=.)(?=[A-Z])", "_", kind).lower())
        spread = kind not in ("Str", "Plain", "Para", "Note", "BulletList", "DefinitionList", "LineBlock")
        return method(*content) if spread else method(content)

    def _filled(self, source: str, show: Callable[[Node, int], str] = lambda value, _: str(value)) -> str:
        self.placed.update(found[0] for found in PLACEHOLDER.finditer(source))
        source = source.replace(PADDING, "")
        return PLACEHOLDER.sub(lambda found: show(self._keeper.values[found[0]], found.start()), source)

    def _mistake(self, written: str, problem: str) -> UserError:
        return self._article.mistake(self._filled(written, lambda *_: "{{"), problem)

    def _not_markdown(self, raw: str) -> UserError:
        first = raw.strip().partition("\n")[0][:60]
        problem = f"{self._filled(first)} is HTML or LaTeX that cannot go into both the page and the PDF"
        return self._mistake(first, f"{problem}. Write it in Markdown, or put it in backticks to show it as it is.")

    def _str(self, source: str) -> list[Node]:
        if found := re.search(r"\[\^[^\]]+\]", source):
            raise self._mistake(found[0], f"the footnote {found[0]} is not defined. Add a line `{found[0]}: …`.")
        if UNCLOSED.search(source):
            raise self._mistake(source, "a formula here is not valid. Close each of its braces, and its $.")
        nodes, done = list[Node](), 0
        source = re.sub("[\u2009\u202f]", "\xa0", source.replace(PADDING, ""))
        for found in PLACEHOLDER.finditer(source):
            self.placed.add(found[0])
            if done == found.start() > 0 and _is_number(nodes[-1]) and _is_number(self._keeper.values[found[0]]):
                mend = "A line that ends in {% ... %} loses its line end. Put a space between them, or use `join`."
                raise self._mistake("}}{", f"two numbers would be printed as one. {mend}")
            nodes += [text(source[done : found.start()]), Node("span", [self._keeper.values[found[0]]])]
            done = found.end()
        return [node for node in (*nodes, text(source[done:])) if node.get("text") != ""]

    def _plain(self, inlines: list[Element]) -> list[Node]:
        return self.all(inlines)

    def _para(self, inlines: list[Element]) -> list[Node]:
        nodes = self.all(inlines)
        if len(nodes) == 1 and nodes[0]["kind"] == "span" and nodes[0]["children"][0]["kind"] in BLOCKS:
            block = nodes[0]["children"][0]
            return block["children"] if block["kind"] == "blocks" else [block]
        # Typst leaves out what stands alone if it finds it inside a paragraph.
        runs = ((is_alone, list(run)) for is_alone, run in groupby(nodes, _stands_alone))
        paragraphs = (run if is_alone else [Node("paragraph", run)] for is_alone, run in runs)
        return [node for run in paragraphs for node in run if not _is_blank(node)]

    def _line_block(self, lines: list[list[Element]]) -> list[Node]:
        return [Node("paragraph", [node for line in lines for node in (element("br"), *self.all(line))][1:])]

    def _header(self, level: int, attributes: Attributes, inlines: list[Element]) -> list[Node]:
        children = self.all(inlines)
        if any(node["kind"] == "footnote" for node in walk(children)):
            raise self._mistake(
                f"# {text_of(children[:1])}", "a heading cannot have a footnote. Move it into the text."
            )
        return [Node("heading", children, level=level, label=attributes[0])]

    def _quoted(self, style: Element, inlines: list[Element]) -> list[Node]:
        opening, closing = "“”" if style["t"] == "DoubleQuote" else "‘’"
        return [text(opening), *self.all(inlines), text(closing)]

    def _cite(self, _: Any, inlines: list[Element]) -> list[Node]:
        return self.all(inlines)

    def _code(self, _: Attributes, source: str) -> list[Node]:
        return [Node("code", text=self._filled(source))]

    def _code_block(self, attributes: Attributes, source: str) -> list[Node]:
        return [Node("listing", text=self._filled(source), language=next(iter(attributes[1]), None))]

    def _math(self, style: Element, source: str) -> list[Node]:
        def as_tex(value: Node, _: int) -> str:
            if not NUMBER.fullmatch(str(value)):
                problem = f"a formula can hold a value only if it is a number, and {str(value)[:40]!r} is not"
                raise self._mistake(source, f"{problem}. Close the $ before it, or write LaTeX's {{{{ as {{ {{.")
            digits = re.sub(r"e\+?(-?)0*(\d+)", r"\\times 10^{\1\2}", str(value).replace("−", "-"))
            return "{" + re.sub(r"[0-9]+,[0-9,.]+", r"\\text{\g<0>}", digits).replace("%", r"\%") + "}"

        label = re.search(r"\\label\{([^{}]+)\}", source)
        tex = self._filled(source.replace(label[0], "") if label else source, as_tex)
        written = self._filled(source, lambda *_: "{{")
        return [Node("math", text=tex, block=style["t"] == "DisplayMath", latex=written, label=label and label[1])]

    def _raw_inline(self, language: str, source: str) -> list[Node]:
        if language == "html" and source.startswith("<!--"):
            self._filled(source)
            return []
        if language in ("tex", "latex"):
            if TEX_FORMULA.fullmatch(source.strip()):
                return self._math({"t": "DisplayMath"}, source)
            if found := TEX_REFERENCE.fullmatch(source.strip()):
                form = {"ref": "number", "eqref": "bracketed"}.get(found["command"], "whole")
                return [Node("crossref", label_of=found["name"], form=form)]
            if TEX_IGNORED.match(source):
                return []
        raise self._not_markdown(source)

    _raw_block = _raw_inline

    def _link(self, attributes: Attributes, inlines: list[Element], target: tuple[str, str]) -> list[Node]:
        def in_address(value: Node, start: int) -> str:
            exact = next((node["exact"] for node in walk([value]) if "exact" in node), str(value))
            return quote(exact, safe="/:@%=,", errors="replace") if start else exact

        children, address = self.all(inlines), self._filled(target[0], in_address)
        if address.startswith("#"):
            form = "number" if "number" in attributes[1] else "whole"
            return [Node("crossref", children, label_of=unquote(address[1:]), form=form)]
        if address.startswith("term:"):
            return [Node("term", children, name=unquote(address.removeprefix("term:")) or text_of(children).lower())]
        if not validateLink(normalizeLink(address)):
            raise self._mistake(target[0], f"{address[:80]!r} is not the address of a page.")
        return [Node("link", children, address=normalizeLink(address))]

    def _image(self, attributes: Attributes, inlines: list[Element], target: tuple[str, str]) -> list[Node]:
        address, named = self._filled(unquote(target[0])), dict(attributes[2])
        file, alt = self._article.beside(address), self._filled(named.get("fig-alt") or named.get("alt") or "")
        try:
            if re.match(r"\w+://|//|data:", address):
                raise ValueError("the page must need no network. Save it beside the article")
            if file.is_relative_to(RESULTS):
                folder = file.parent.relative_to(RESULTS).as_posix()
                image = self._helpers.image_in(folder, file.stem, alt or text_of(self.all(inlines)))
            else:
                image = picture(self._own_image(file), alt or text_of(self.all(inlines)), named.get("width"))
        except (ValueError, UserError) as error:
            problem = f"the image {address[:80]} cannot be shown: {str(error).rstrip('.')}"
            raise self._mistake(address, problem + "." * (not problem.endswith("?"))) from None
        return _labelled(attributes, [image])

    def _own_image(self, file: Path) -> Path:
        if not file.is_file():
            raise ValueError(f"there is no file {file}")
        if file not in self._images:  # so a change to it would not rebuild the report
            raise ValueError("its path must be written out, and end in .png, .jpg, .gif, .webp or .svg")
        return file

    def _figure(self, attributes: Attributes, caption: tuple[Any, list[Element]], blocks: list[Element]) -> list[Node]:
        return [Node("figure", self.all(blocks), title=self.inline(caption[1]), label=attributes[0])]

    def _note(self, blocks: list[Element]) -> list[Node]:
        return [Node("footnote", self.all(blocks))]

    def _span(self, attributes: Attributes, inlines: list[Element]) -> list[Node]:
        children = self.all(inlines)
        return _labelled(attributes, [element("mark", children)] if "mark" in attributes[1] else children)

    def _div(self, attributes: Attributes, blocks: list[Element]) -> list[Node]:
        children, classes = self.all(blocks), [name.removeprefix("callout-") for name in attributes[1]]
        if {"note", "tip", "important", "warning", "caution"} & set(classes):
            title = [text(self._filled(title)) for key, title in attributes[2] if key == "title"]
            children = [
                Node("note", children, role="limit" if {"note", "tip"} & set(classes) else "alert", title=title)
            ]
        if attributes[0].startswith("fig") and children[1:] and children[-1]["kind"] == "paragraph":  # as in Quarto
            return [Node("figure", children[:-1], title=children[-1]["children"], label=attributes[0])]
        if attributes[0] == "refs":
            return [element("div", children, **{"class": "references"})]
        return _labelled(attributes, children)

    def _bullet_list(self, items: list[list[Element]]) -> list[Node]:
        return [Node("list", [Node("item", self.all(item)) for item in items], numbers=[])]

    def _ordered_list(self, style: tuple[int, Element, Element], items: list[list[Element]]) -> list[Node]:
        numbers, numbering = list(range(style[0], style[0] + len(items))), NUMBERINGS.get(style[1]["t"], "1")
        return [Node("list", [Node("item", self.all(item)) for item in items], numbers=numbers, numbering=numbering)]

    def _definition_list(self, items: list[tuple[list[Element], list[list[Element]]]]) -> list[Node]:
        entries = [
            entry
            for term, meanings in items
            for entry in (element("dt", self.all(term)), *(element("dd", self.all(meaning)) for meaning in meanings))
        ]
        return [element("dl", entries)]

    def _table(
        self, attributes: Attributes, caption: Any, columns: list[Any], head: Any, bodies: list[Any], foot: Any
    ) -> list[Node]:
        rows = [*head[1], *(row for body in bodies for row in (*body[2], *body[3])), *foot[1]]
        converted, taken = [], set[tuple[int, int]]()
        for place, (_, cells) in enumerate(rows):
            converted.append(Node("row"))
            for _, _, down, across, blocks in cells:
                column = next(column for column in range(len(columns)) if (place, column) not in taken)
                taken |= {(place + below, column + beside) for below in range(down) for beside in range(across)}
                converted[-1]["children"].append(Node("cell", self.all(blocks), column=column, span=(down, across)))
        align = [ALIGNMENTS.get(column[0]["t"], "left") for column in columns]
        fields = {"align": align, "head": len(head[1]), "title": self.inline(caption[1]), "label": attributes[0]}
        return [Node("table", converted, **fields)]


def _append(nodes: list[Node], node: Node) -> None:
    """The author's words are joined into one node, and a label after a formula becomes the formula's."""
    if node["kind"] == "text" and nodes and nodes[-1]["kind"] == "text":
        node = text(nodes.pop()["text"] + node["text"])
    label = node["kind"] == "text" and re.match(r"\s*\{#([^{}\s]+)\}", node["text"])
    if label and nodes and nodes[-1]["kind"] == "math":
        nodes[-1]["label"], node = label[1], text(node["text"][label.end() :])
    nodes.append(node)


def _is_number(value: Node) -> bool:
    return any(node.get("is_number") for node in walk([value]))


def _stands_alone(node: Node) -> bool:
    if node["kind"] == "footnote":
        return False
    return node["kind"] in (*BLOCKS, "image") or node.get("block", False) or any(map(_stands_alone, node["children"]))


def _is_blank(node: Node) -> bool:
    """As a paragraph is that held only comments."""
    return node["kind"] == "paragraph" and all(
        part["kind"] == "text" and not part["text"].strip() for part in node["children"]
    )


def _labelled(attributes: Attributes, children: list[Node]) -> list[Node]:
    return [Node("element", children, tag="", attributes={}, label=attributes[0])] if attributes[0] else children
