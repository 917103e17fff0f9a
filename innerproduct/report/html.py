"""The tree as HTML."""

import base64
import re
from html import escape
from urllib.parse import quote

from jinja2.utils import htmlsafe_json_dumps

from innerproduct.report.formulas import to_mathml
from innerproduct.report.tree import Node, walk
from innerproduct.text import visible

TAGS = {"paragraph": "p", "caption": "p", "strong": "strong", "em": "em", "item": "li", "quote": "blockquote"}
TEXT_TAGS = {"token": 'bdi class="token"', "shape": 'code class="shape"', "quoted": "bdi", "tag": 'small class="tag"'}
# Past this many bytes in all, a table is linked beside the report instead of being held in it.
EMBEDDED_CSV_BYTES = 4_000_000
PIXELS_PER_POINT = 1.6
LEGIBLE_PIXELS = 10  # a figure scrolls sideways before its text gets smaller than this
CODE_PIECE = re.compile(r".{12,31}?[./\]]|.{1,22}", re.DOTALL)


class Writer:
    """A method for each kind of node."""

    def __init__(self, nodes: list[Node]) -> None:
        formulas = [(node["text"], node["block"]) for node in walk(nodes) if node["kind"] == "math"]
        self._mathml = to_mathml(list(dict.fromkeys(formulas)))
        self._embedded = 0
        self._terms = 0

    def all(self, nodes: list[Node]) -> str:
        return "".join(map(self._one, nodes))

    def _one(self, node: Node) -> str:
        kind = node["kind"]
        if kind in TAGS:
            return f"<{TAGS[kind]}>{self.all(node['children'])}</{TAGS[kind]}>" + "\n" * (TAGS[kind] == "p")
        if kind == "code":  # a long name may break after its dots, and a hash now and then
            return f"<code>{'<wbr>'.join(map(escape, CODE_PIECE.findall(node['text'])))}</code>"
        if kind in TEXT_TAGS:
            return f"<{TEXT_TAGS[kind]}>{escape(node['text'])}</{TEXT_TAGS[kind].split()[0]}>"
        return self.all(node["children"]) if kind in ("span", "blocks", "screen") else getattr(self, f"_{kind}")(node)

    def _text(self, node: Node) -> str:
        return escape(node["text"], quote=False)

    def _together(self, node: Node) -> str:
        return f'<span class="together">{self.all(node["children"])}</span>'

    def _math(self, node: Node) -> str:
        return self._mathml[node["text"], node["block"]]

    def _link(self, node: Node) -> str:
        return f'<a href="{escape(node["address"])}">{self.all(node["children"])}</a>'

    def _term(self, node: Node) -> str:
        self._terms += 1
        tip = f'<span class="tip" role="tooltip" id="tip-{self._terms}">{escape(node["definition"])}</span>'
        return f'<dfn tabindex="0" aria-describedby="tip-{self._terms}">{self.all(node["children"])}{tip}</dfn>'

    def _heading(self, node: Node) -> str:
        tag = f"h{min(node['level'] + 1, 6)}"
        return f'<{tag} id="{node["id"]}">{self.all(node["children"])}</{tag}>\n'

    def _list(self, node: Node) -> str:
        tag = "ol" if node["ordered"] else "ul"
        return f"<{tag}>{self.all(node['children'])}</{tag}>\n"

    def _listing(self, node: Node) -> str:
        look = ' class="output"' if node.get("output") else ""
        return f'<pre tabindex="0"{look}><code>{escape(node["text"].rstrip())}</code></pre>\n'

    def _table(self, node: Node) -> str:
        def row(cells: list[Node], tag: str) -> str:
            classes = ["" if align == "left" else f' class="{align}"' for align in node["align"]]
            parts = (
                f"<{tag}{one}>{self.all(cell['children'])}</{tag}>" for cell, one in zip(cells, classes, strict=True)
            )
            return f"<tr>{''.join(parts)}</tr>\n"

        head, *body = (one["children"] for one in node["children"])
        caption = f'<p class="caption">{self.all(node["title"])}</p>' if node["title"] else ""
        rows = "".join(row(cells, "td") for cells in body)
        table = f"<table><thead>{row(head, 'th')}</thead><tbody>{rows}</tbody></table>"
        return f'{caption}<div class="scroll">{table}</div>\n'

    def _image(self, node: Node) -> str:
        sizes = re.findall(r'(?:width|height)="([\d.]+)pt"', node["svg"][:400])
        width, height = (round(float(size) * PIXELS_PER_POINT) for size in sizes)
        smallest = min(map(float, re.findall(r"font-size: ([\d.]+)px", node["svg"])), default=LEGIBLE_PIXELS)
        least = min(width, round(float(sizes[0]) * LEGIBLE_PIXELS / smallest))
        size = f'width="{width}" height="{height}" style="--least: {least}px"'
        address = _data_address("image/svg+xml", node["svg"])
        return f'<div class="picture"><img src="{address}" alt="{escape(visible(node["alt"]))}" {size}></div>'

    def _figure(self, node: Node) -> str:
        caption = (
            f"<figcaption><b>Figure {node['number']}.</b> {self.all(node['title'])}</figcaption>"
            if node["title"]
            else ""
        )
        return f"<figure>{self.all(node['children'])}{caption}</figure>\n"

    def _panels(self, node: Node) -> str:
        return f'<div class="follows">{self.all(node["children"])}</div>\n' if "follows" in node else self._figure(node)

    def _searchable(self, node: Node) -> str:
        return f'<div class="searchable" data-label="{escape(node["label"])}">{self.all(node["children"])}</div>\n'

    def _panel(self, node: Node) -> str:
        absent = f'<p class="absent">Not shown for this model: {escape(visible(node["absent"] or ""))}.</p>'
        name = f'<p class="model-name">{escape(node["text"])}</p>'
        return f'<div class="panel" data-model="{node["model"]}">{name}{self.all(node["children"]) or absent}</div>\n'

    def _note(self, node: Node) -> str:
        title = f'<p class="note-title">{self.all(node["title"])}</p>' if node["title"] else ""
        return f'<aside class="note {escape(node["role"])}">{title}{self.all(node["children"])}</aside>\n'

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
        files = ", ".join(f"steps/{source['step']}.py" for source in node["sources"])
        links = "".join(f"<li>{self._download(**table)}</li>" for table in node["tables"])
        code = "".join(self._listing(Node("listing", text=source["text"])) for source in node["sources"])
        summary = f"Code and data: <code>{files}</code>" if files else "Data"
        return f'<details class="evidence"><summary>{summary}</summary><ul>{links}</ul>{code}</details>\n'

    def _download(self, path: str, text: str) -> str:
        fits = self._embedded + len(text) <= EMBEDDED_CSV_BYTES
        self._embedded += len(text) * fits
        address = _data_address("text/csv;charset=utf-8", text) if fits else quote(path)
        return f'<a href="{address}" download="{escape(path.replace("/", "-"))}">{escape(path)}</a>'


def _data_address(media_type: str, text: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(text.encode()).decode()}"
