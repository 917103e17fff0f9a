"""The tree as a PDF. A fixed Typst template reads it as JSON, so nothing in it can become Typst code."""

import json
import re
from collections.abc import Container
from typing import Any

import typst

from innerproduct.base import fonts
from innerproduct.base.errors import UserError
from innerproduct.base.paths import layered
from innerproduct.config.citation import read_citation
from innerproduct.config.fields import ReportSettings
from innerproduct.report.credits import credit_lines
from innerproduct.report.tree import Node, walk
from innerproduct.text import visible

# Where a long run without spaces may break: after punctuation, or else every few characters.
LONG_RUN = re.compile(r"\S{21,}")
PIECE = re.compile(r"[^./_\]\-@]{0,12}[./_\]\-@]|.{1,12}")
ONLY_FOR_HTML = {"data", "tables", "sources", "exact", "attributes"}
# A fixed date, so that the same results give the same bytes.
TIMESTAMP = 0


def to_pdf(nodes: list[Node], settings: ReportSettings) -> bytes:
    own = settings.get("fonts")
    drawable, citation = fonts.drawable(own), read_citation(settings)
    document: dict[str, Any] = {
        "title": visible(citation.title, drawable),
        "author": visible(citation.byline, drawable),
        "credits": [[(visible(text, drawable), address) for text, address in line] for line in credit_lines(citation)],
        "is_article": "article" in settings,
        "nodes": _printable_all(nodes, drawable),
    }
    document["anchors"] = [f"#{node['id']}" for node in walk(document["nodes"]) if "id" in node]
    template = next(file for folder in layered("templates") if (file := folder / "pdf" / "report.typ").is_file())
    try:
        pdf = typst.compile(
            str(template),
            font_paths=[str(fonts.shipped_folder()), *sorted({str(file.parent) for file in fonts.font_files(own)})],
            ignore_system_fonts=True,
            sys_inputs={"report": json.dumps(document)},
            timestamp=TIMESTAMP,
        )
    except typst.TypstError as error:
        raise UserError(f"Typst cannot make the PDF: {error}. Check {template} and the templates' formulas.") from None
    assert isinstance(pdf, bytes)
    return pdf


def _printable_all(nodes: list[Node], drawable: Container[int]) -> list[dict[str, Any]]:
    return [_printable(node, drawable) for node in nodes if node["kind"] not in ("screen", "tag")]


def _printable(node: Node, drawable: Container[int]) -> dict[str, Any]:
    """Without what only the HTML needs, and with [U+XXXX] for each character that no font has."""
    kept = {key: value for key, value in node.items() if key not in ONLY_FOR_HTML}
    if "follows" in node:
        kept["children"] = [node["children"][node["follows"]]]
    for key in kept.keys() & {"children", "title"}:
        kept[key] = _printable_all(kept[key], drawable)
    if node["kind"] in ("text", "code", "token", "quoted", "panel", "shade"):
        # Users' text has been made visible already, so any no-break space is a template's own.
        kept["pieces"] = _pieces("\xa0".join(visible(part, drawable) for part in node["text"].split("\xa0")))
    for key in kept.keys() & {"text", "svg"}:
        kept[key] = re.sub(r"[^\x00-\x7f]", lambda found: visible(found[0], drawable), node[key])
    if node["kind"] == "evidence":
        kept["sources"] = [source["file"] for source in node["sources"]]
    if node.get("only_on_screen"):  # on paper, the link would lead to another model's numbers
        kept["kind"] = "span"
    return kept


def _pieces(text: str) -> list[str]:
    """A line may break between any two."""
    return LONG_RUN.sub(lambda run: "\0".join(PIECE.findall(run[0])), text).split("\0")
