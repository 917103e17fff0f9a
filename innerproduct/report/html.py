"""The tree as HTML."""

import base64
import re
from collections.abc import Sequence
from html import escape
from urllib.parse import quote, urlencode

import typst
from jinja2.utils import htmlsafe_json_dumps

from innerproduct.base.errors import UserError
from innerproduct.report.tree import Node, Table, walk
from innerproduct.text import visible

Formula = tuple[str, bool]  # its text, and whether it stands on a line of its own

TAGS = {"paragraph": "p", "caption": "p", "strong": "strong", "em": "em", "item": "li", "quote": "blockquote"}
TEXT_TAGS = {"token": 'bdi class="token"', "shape": 'code class="shape"', "quoted": "bdi", "tag": 'small class="tag"'}
UNMARKED = ("span", "blocks", "screen", "foreign")
PIXELS_PER_POINT = 1.6
LEGIBLE_PIXELS = 10  # a figure scrolls sideways before its text gets smaller than this
CODE_PIECE = re.compile(r".{12,31}?[./\]]|.{1,22}", re.DOTALL)


class Writer:
    """A method for each kind of node."""

    def __init__(self, nodes: list[Node], models: Sequence[str] = ()) -> None:
        formulas = [
            (node["text"], node["block"]) for node in walk(nodes) if node["kind"] == "math" and "mathml" not in node
        ]
        self._mathml = _to_mathml(list(dict.fromkeys(formulas)))
        self._models = models
        self._terms = 0

    def all(self, nodes: list[Node]) -> str:
        return "".join(map(self._node, nodes))

    def _node(self, node: Node) -> str:
        kind = node["kind"]
        if kind in TAGS:
            return f"<{TAGS[kind]}>{self.all(node['children'])}</{TAGS[kind]}>" + "\n" * (TAGS[kind] == "p")
        if kind == "code":  # a long name may break after its dots, and a hash now and then
            return f"<code>{'<wbr>'.join(map(escape, CODE_PIECE.findall(node['text'])))}</code>"
        if kind in TEXT_TAGS:
            return f"<{TEXT_TAGS[kind]}>{escape(node['text'])}</{TEXT_TAGS[kind].split()[0]}>"
        return self.all(node["children"]) if kind in UNMARKED else getattr(self, f"_{kind}")(node)

    def _text(self, node: Node) -> str:
        return escape(node["text"], quote=False)

    def _together(self, node: Node) -> str:
        return f'<span class="together">{self.all(node["children"])}</span>'

    def _element(self, node: Node) -> str:
        """One of an article's plainer parts, by its name in HTML. With no name, it is only its children."""
        tag, body = node["tag"], self.all(node["children"])
        attributes = "".join(f' {name}="{escape(value)}"' for name, value in node["attributes"].items())
        return f"<{tag}{attributes}>" + f"{body}</{tag}>" * (tag not in ("br", "hr", "img")) if tag else body

    def _footnote(self, node: Node) -> str:
        return '<sup><a href="#note:{0}" id="mark:{0}" role="doc-noteref">{0}</a></sup>'.format(node["number"])

    def _math(self, node: Node) -> str:
        formula = node.get("mathml") or self._mathml[node["text"], node["block"]]
        return f'<div class="numbered">{formula}({node["number"]})</div>' if "number" in node else formula

    def _link(self, node: Node) -> str:
        choice = "?" + urlencode({"model": node["model"], "answers": "shown"}) if node.get("model") else ""
        return f'<a href="{escape(choice + node["address"])}">{self.all(node["children"])}</a>'

    def _term(self, node: Node) -> str:
        self._terms += 1
        tip = f'<span class="tip" role="tooltip" id="tip-{self._terms}">{escape(node["definition"])}</span>'
        return f'<dfn tabindex="0" aria-describedby="tip-{self._terms}">{self.all(node["children"])}{tip}</dfn>'

    def _heading(self, node: Node) -> str:
        tag = f"h{min(node['level'] + 1, 6)}"
        return f'<{tag} id="{node["id"]}">{self.all(node["children"])}</{tag}>\n'

    def _list(self, node: Node) -> str:
        if not node["numbers"]:
            return f"<ul>{self.all(node['children'])}</ul>\n"
        numbering = f' type="{node["numbering"]}"' if "numbering" in node else ""
        pairs = zip(node["numbers"], node["children"], strict=True)
        items = "".join(f'<li value="{number}">{self._item_body(item)}</li>' for number, item in pairs)
        return f'<ol start="{node["numbers"][0]}"{numbering}>{items}</ol>\n'

    def _item_body(self, item: Node) -> str:
        """What comes before a nested list is one element, so that the two can be laid side by side."""
        *lead, last = item["children"] or [Node("span")]
        if last["kind"] != "list":
            return self.all(item["children"])
        return f'<div class="lead">{self.all(lead)}</div>{self._list(last)}'

    def _listing(self, node: Node) -> str:
        look = ' class="output"' if node.get("output") else ""
        return f'<pre tabindex="0"{look}><code>{escape(node["text"].rstrip())}</code></pre>\n'

    def _table(self, node: Node) -> str:
        def cell(place: int, content: Node, tag: str) -> str:
            align, span = node["align"][content.get("column", place)], content.get("span", (1, 1))
            look = "" if align == "left" else f' class="{align}"'
            look += ' rowspan="{}" colspan="{}"'.format(*span) if max(span) > 1 else ""
            return f"<{tag}{look}>{self.all(content['children'])}</{tag}>"

        def rows(lines: list[Node], tag: str) -> str:
            cells = ("".join(cell(*pair, tag) for pair in enumerate(line["children"])) for line in lines)
            return "".join(f"<tr>{line}</tr>\n" for line in cells)

        head, body = node["children"][: node.get("head", 1)], node["children"][node.get("head", 1) :]
        caption = f'<p class="caption">{self.all(node["title"])}</p>' if node["title"] else ""
        table = f"<thead>{rows(head, 'th')}</thead>" * bool(head) + f"<tbody>{rows(body, 'td')}</tbody>"
        return f'{caption}<div class="scroll"><table>{table}</table></div>\n'

    def _image(self, node: Node) -> str:
        sizes = re.findall(r'(?:width|height)="([\d.]+)pt"', node["svg"][:400])
        width, height = (round(float(size) * PIXELS_PER_POINT) for size in sizes)
        smallest = min(map(float, re.findall(r"font-size: ([\d.]+)px", node["svg"])), default=LEGIBLE_PIXELS)
        least = min(width, round(float(sizes[0]) * LEGIBLE_PIXELS / smallest))
        size = f'width="{width}" height="{height}" style="--least: {least}px"'
        address = f"data:image/svg+xml;base64,{base64.b64encode(node['svg'].encode()).decode()}"
        return f'<div class="picture"><img src="{address}" alt="{escape(node["alt"])}" {size}></div>'

    def _figure(self, node: Node) -> str:
        number = f"<b>Figure {node['number']}.</b> " if "number" in node else ""
        caption = f"<figcaption>{number}{self.all(node['title'])}</figcaption>" if node["title"] else ""
        return f"<figure>{self.all(node['children'])}{caption}</figure>\n"

    def _panels(self, node: Node) -> str:
        if "follows" not in node:
            return self._figure(node)
        if node["named"]:
            return f'<div class="follows">{self.all(node["children"])}</div>\n'
        # With no names to tell them apart, a page without scripts must show only one.
        return "".join(
            f'<div data-model="{place}"{" hidden" * (place != node["follows"])}>{self.all(panel["children"])}</div>\n'
            for place, panel in enumerate(node["children"])
        )

    def _searchable(self, node: Node) -> str:
        return f'<div class="searchable" data-label="{escape(node["label"])}">{self.all(node["children"])}</div>\n'

    def _panel(self, node: Node) -> str:
        absent = f'<p class="absent">Not shown for this model: {escape(visible(node["absent"] or ""))}.</p>'
        name = f'<p class="model-name">{escape(node["text"])}</p>'
        return f'<div class="panel" data-model="{node["model"]}">{name}{self.all(node["children"]) or absent}</div>\n'

    def _note(self, node: Node) -> str:
        title = f'<p class="note-title">{self.all(node["title"])}</p>' if node["title"] else ""
        body = self.all(node["children"]) + (self._sources(node) if node.get("tables") else "")
        return f'<aside class="note {escape(node["role"])}">{title}{body}</aside>\n'

    def _sources(self, finding: Node) -> str:
        code = [f'<a href="#{source["id"]}">{escape(source["file"])}</a>' for source in finding["sources"]]
        tables = [
            _download(table, table.label)
            if table.model is None or finding["for_one_model"]
            else _download(table, f"{self._models[table.model]}: {table.label}")
            for table in finding["tables"]
        ]
        parts = [f"{name}: {', '.join(links)}" for name, links in (("Code", code), ("Data", tables)) if links]
        return f'<p class="sources">{" · ".join(parts)}</p>'

    def _answer(self, node: Node) -> str:
        return f'<details class="answer"><summary>Show the answer</summary>{self.all(node["children"])}</details>\n'

    def _shaded(self, node: Node) -> str:
        low, high = node["scale"]
        zero = f"transparent {-low['level'] / (high['level'] - low['level'] or 1):.0%}"
        bar = f'<i style="--stops: {_tint(low["level"])}, {zero}, {_tint(high["level"])}"></i>'
        scale = f'<p class="scale">{low["value"]} {bar} {high["value"]} {self.all(node["title"])}</p>'
        return f'<div class="shaded"><p>{self.all(node["children"])}</p>{scale}</div>\n'

    def _shade(self, node: Node) -> str:
        return f'<bdi style="background: {_tint(node["level"])}" title="{node["value"]}">{escape(node["text"])}</bdi>'

    def _details(self, node: Node) -> str:
        return f"<details><summary>{self.all(node['title'])}</summary>{self.all(node['children'])}</details>\n"

    def _moving(self, node: Node) -> str:
        data = f'<script type="application/json">{htmlsafe_json_dumps(node["data"], separators=(",", ":"))}</script>'
        return f'<div class="moving" data-figure="{escape(node["name"])}">{data}{self.all(node["children"])}</div>\n'

    def _tally(self, node: Node) -> str:
        tiles = []
        for verdict, count in node["counts"].items():
            look = verdict.replace(" ", "-") if count else "none"
            tiles.append(f'<a href="#every-claim" class="{look}"><b>{count}</b> {node["labels"][verdict]}</a>')
        return f'<p class="tally">{" ".join(tiles)}</p>\n'

    def _glossary(self, node: Node) -> str:
        entries = (f"<dt>{escape(term)}</dt><dd>{escape(meaning)}</dd>\n" for term, meaning in node["terms"])
        return f"<dl>{''.join(entries)}</dl>\n"

    def _evidence(self, node: Node) -> str:
        if not node["sources"] and not node["tables"]:
            return ""
        files = ", ".join(f"steps/{escape(source['file'])}" for source in node["sources"])
        links = "".join(
            f"<li>{_download(table, table.path)}</li>"
            if table.model is None
            else f'<li data-model="{table.model}">{_download(table, table.path)}</li>'
            for table in node["tables"]
        )
        code = "".join(
            f'<p class="caption" id="{source["id"]}">steps/{escape(source["file"])}</p>'
            + self._listing(Node("listing", text=source["text"]))
            for source in node["sources"]
        )
        anchor = f' id="{node["id"]}"' if "id" in node else ""
        summary = f"Code and data: <code>{files}</code>" if files else "Data"
        return f'<details class="evidence"{anchor}><summary>{summary}</summary><ul>{links}</ul>{code}</details>\n'


def _download(table: Table, label: str) -> str:
    """To the file beside the report. The page's script serves the copy that the page holds, where it has one."""
    return f'<a href="{quote(table.path)}" download>{escape(label)}</a>'


def _tint(level: float) -> str:
    """From −1 to 1. At its strongest it still leaves text easy to read, in either theme."""
    return f"{'#0072b2' if level < 0 else '#d55e00'}{round(160 * abs(level)):02x}"


def _to_mathml(formulas: list[Formula]) -> dict[Formula, str]:
    """Formulas are written once, in Typst's syntax, and Typst converts them."""
    source = "\n\n".join(f"$ {text} $" if block else f"${text}$" for text, block in formulas)
    if not formulas:
        return {}
    try:
        page, warnings = typst.compile_with_warnings(source.encode(), format="html", ignore_system_fonts=True)
        # What MathML has no form for, such as the bar over a mean, Typst leaves out with only a warning.
        faults = [f"{warning.message}. Write it another way." for warning in warnings if "MathML" in warning.message]
    except typst.TypstError as error:
        faults = [f"{error}. Formulas are in Typst's syntax, not LaTeX's. Write a dollar sign as \\$."]
    if faults:
        for formula in formulas if len(formulas) > 1 else []:
            _to_mathml([formula])  # to name the one at fault
        raise UserError(f"the formula {source[:80]} in a template is not valid: {faults[0]}")
    assert isinstance(page, bytes)
    return dict(zip(formulas, re.findall(r"<math\b.*?</math>", page.decode(), re.DOTALL), strict=True))
