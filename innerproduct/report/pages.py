"""The HTML files: the report, and each moving figure alone, to embed elsewhere. None needs any other file."""

from typing import Any

import jinja2
from markupsafe import Markup

from innerproduct.base.paths import layered
from innerproduct.report.html import Writer
from innerproduct.report.tree import Node, text_of, walk
from innerproduct.results.numbers import Numbers
from innerproduct.results.outcome import file_name
from innerproduct.sources.source import MEASURED
from innerproduct.text import visible


def to_html(nodes: list[Node], numbers: Numbers, settings: dict[str, Any]) -> dict[str, bytes]:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(layered("templates"), encoding="utf-8-sig"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    statuses = [model["status"] for model in numbers["models"].values()]
    headings = [node for node in nodes if node["kind"] == "heading" and node["level"] <= 2]
    moving = [node for node in walk(nodes) if node["kind"] == "moving"]
    scripts = {node["name"]: f"html/figures/{node['name']}.js" for node in moving}
    writer = Writer(nodes)

    def render(template: str, **values: Any) -> bytes:
        chosen = statuses.index(MEASURED) if MEASURED in statuses else 0
        shared = {"title": visible(settings["title"]), "models": list(numbers["models"]), "chosen": chosen}
        return environment.get_template(template).render(**shared, **values).encode()

    contents = [{"id": node["id"], "level": node["level"], "text": text_of(node["children"])} for node in headings]
    page = {"author": visible(settings["author"]), "contents": contents, "scripts": list(scripts.values())}
    files = {"report.html": render("html/page.html", body=Markup(writer.all(nodes)), **page)}
    panels = (node for node in walk(nodes) if node["kind"] == "panel")
    owners = {id(node): panel["text"] for panel in panels for node in walk([panel]) if node["kind"] == "moving"}
    for place, node in enumerate(moving):
        name = node["name"]
        # The first of a name keeps it. Any other is told apart by its model.
        choices = [file_name(one, "html") for one in (name, f"{name}-{owners.get(id(node), place)}", f"{name}-{place}")]
        file = next((one for one in choices if f"embed/{one}" not in files), choices[-1])
        files[f"embed/{file}"] = render("html/embed.html", body=Markup(writer.all([node])), script=scripts[name])
    return files
