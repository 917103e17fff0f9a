"""The HTML files: the report, and each moving figure alone, to embed elsewhere. None needs any other file."""

import base64
import zlib
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import quote

import jinja2
from markupsafe import Markup

from innerproduct.base.paths import layered
from innerproduct.config.citation import read_citation
from innerproduct.report.credits import credit_lines
from innerproduct.report.helpers import Run
from innerproduct.report.html import Writer
from innerproduct.report.tree import Node, Table, text_of, walk
from innerproduct.results.outcome import file_name
from innerproduct.sources.source import MEASURED
from innerproduct.text import shortened, visible, visible_token

# The page holds tables only while its body and they stay under this. It links to the others, which lie beside it.
PAGE_BYTES = 3_800_000
BEST_COMPRESSION = 8  # times, for a table of numbers: a larger one is not even tried


def to_html(nodes: list[Node], run: Run) -> dict[str, bytes]:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(layered("templates"), encoding="utf-8-sig"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    citation, names = read_citation(run.settings), [model["name"] for model in run.models]
    chosen = next((place for place, model in enumerate(run.models) if model["status"] == MEASURED), 0)
    writer = Writer(nodes, names)

    def render(template: str, body: str, **values: Any) -> bytes:
        shared = {"title": visible(citation.title), "models": names, "chosen": chosen, "body": Markup(body)}
        return environment.get_template(template).render(shared | values).encode()

    body, moving = writer.all(nodes), list(_moving_figures(nodes, None, None))
    tables = {table.path: table for node in walk(nodes) if node["kind"] == "evidence" for table in node["tables"]}
    headings = [node for node in nodes if node["kind"] == "heading" and node["level"] <= 2]
    files = {path: table.content for path, table in tables.items() if table.derived}
    files["report.html"] = render(
        "html/page.html",
        body,
        author=visible(citation.byline),
        credits=[[(visible(text), address) for text, address in line] for line in credit_lines(citation)],
        contents=[{"id": node["id"], "level": node["level"], "text": text_of(node["children"])} for node in headings],
        scripts=list(dict.fromkeys(_script(node) for node, _, _ in moving)),
        tables=_packed(tables.values(), PAGE_BYTES - len(body.encode())),
    )
    for place, (node, panels, panel) in enumerate(moving):
        # The first of a name keeps it. Any other is told apart by its model.
        endings = ("", f"-{panel['name'] if panel else place}", f"-{place}")
        choices = [f"embed/{file_name(node['name'] + ending, 'html')}" for ending in endings]
        about = {"chosen": panel["model"], "about": _about(panels, panel, run)} if panels and panel else {"about": []}
        file = next((choice for choice in choices if choice not in files), choices[-1])
        files[file] = render("html/embed.html", writer.all([node]), script=_script(node), **about)
    return files


def _script(moving: Node) -> str:
    return f"html/figures/{moving['name']}.js"


def _moving_figures(
    nodes: list[Node], panels: Node | None, panel: Node | None
) -> Iterator[tuple[Node, Node | None, Node | None]]:
    """Each with the set of panels, and the panel, that it lies in."""
    for node in nodes:
        if node["kind"] == "moving":
            yield node, panels, panel
        else:
            within = (node, None) if node["kind"] == "panels" else (panels, node if node["kind"] == "panel" else panel)
            yield from _moving_figures(node["children"], *within)


def _about(panels: Node, panel: Node, run: Run) -> list[tuple[str, str]]:
    """The model, and each input in words that its steps read, since an embedded figure has no text round it."""
    read = dict.fromkeys(name for step in panels["steps"] for name in run.steps[step.partition(".")[0]].inputs)
    texts = [(name, text) for name in read if isinstance(text := run.numbers["inputs"].get(name), str)]
    shown = [(name, visible(text) if text == text.strip() else visible_token(text)) for name, text in texts]
    return [("model", panel["text"]), *((name.replace("_", " "), shortened(text, 200)) for name, text in shown)]


def _packed(tables: Iterable[Table], room: int) -> dict[str, str]:
    """As many as fit, smallest first, by their addresses."""
    packed = {}
    for table in sorted(tables, key=lambda table: len(table.content)):
        if len(table.content) > BEST_COMPRESSION * room:
            break
        address, content = quote(table.path), base64.b64encode(zlib.compress(table.content)).decode()
        if (size := len(address) + len(content) + len('"": "", ')) <= room:
            packed[address], room = content, room - size
    return packed
