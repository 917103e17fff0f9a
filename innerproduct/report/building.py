"""Fill the templates once, and draw the HTML and the PDF from the result."""

import re
import traceback
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jinja2
import yaml
from markupsafe import Markup

from innerproduct.base.errors import UserError, describe, suggest
from innerproduct.base.paths import layered
from innerproduct.config.schema import defaults, load_schema
from innerproduct.config.steps import find_steps
from innerproduct.report import filters
from innerproduct.report.helpers import Helpers
from innerproduct.report.html import to_html
from innerproduct.report.pdf import to_pdf
from innerproduct.report.tree import Node, Parser, text_of, walk
from innerproduct.results.numbers import Numbers, failures
from innerproduct.results.outcome import Folder


class _Environment(jinja2.Environment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        """A result may have a key such as `values`, which is also a method of dict."""
        return obj[attribute] if isinstance(obj, dict) and attribute in obj else super().getattr(obj, attribute)


def build_report(numbers: Numbers, folders: dict[str, Folder], settings: dict[str, Any]) -> dict[str, bytes]:
    try:
        nodes = _fill_templates(numbers, folders, settings)
        _finish(nodes)
        # Typst compiles outside Python, so the two can be made at once.
        with ThreadPoolExecutor(1) as beside:
            pdf = beside.submit(to_pdf, nodes, settings)
            files = {"report.html": to_html(nodes, numbers, settings).encode(), "report.pdf": pdf.result()}
    except jinja2.TemplateSyntaxError as error:
        raise UserError(f"{error.filename}, line {error.lineno}: {error.message}. Mend the template.") from None
    except (jinja2.TemplateError, TypeError, ValueError, LookupError, ArithmeticError) as error:
        frames = [one for one in traceback.extract_tb(error.__traceback__) if one.filename.endswith((".md", ".html"))]
        if not frames:
            raise
        raise UserError(
            f"{frames[-1].filename}, line {frames[-1].lineno}: {describe(error)}. Mend the template."
        ) from None
    return files


def _fill_templates(numbers: Numbers, folders: dict[str, Folder], settings: dict[str, Any]) -> list[Node]:
    parser = Parser()

    @jinja2.pass_context  # or Jinja would put constants through it while compiling
    def swap_for_placeholder(_: Any, value: Any) -> Markup:
        return value if isinstance(value, Markup) else parser.hold(filters.as_node(value))

    environment = _Environment(
        loader=jinja2.FileSystemLoader(layered("templates"), encoding="utf-8-sig"),
        autoescape=True,  # marks what macros return as the template's own text
        finalize=swap_for_placeholder,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    helpers = Helpers(environment, parser, numbers, folders, find_steps())

    def called(helper: Any) -> Any:
        # What a `call` block gives is printed as it is, without `finalize`.
        return lambda *args, **named: (
            parser.hold(helper(*args, **named)) if "caller" in named else helper(*args, **named)
        )

    environment.filters |= {**filters.FILTERS, "names": helpers.names}
    environment.globals |= {name: called(getattr(helpers, name)) for name in helpers.OFFERED}
    environment.globals |= {
        "numbers": numbers,
        "models": helpers.models,
        "inputs": numbers["inputs"],
        "lesson_inputs": defaults(load_schema("config"))["inputs"],
        "report": settings,
        "steps": list(helpers.steps),
        "failures": failures(numbers),
        "plot_failures": {name: one.plot_failure for name, one in helpers.folders.items() if one.plot_failure},
    }
    return parser.blocks(environment.get_template("report.md").render())


def _finish(nodes: list[Node]) -> None:
    """Number what is numbered, and give each term its definition."""
    definitions: dict[str, str] = {}
    for file in (folder / "glossary.yaml" for folder in reversed(layered("templates"))):
        definitions |= _read_glossary(file) if file.is_file() else {}
    by_lower = {name.lower(): meaning for name, meaning in definitions.items()}
    counts = Counter[str]()
    for node in walk(nodes):
        if node["kind"] == "heading":
            slug = re.sub("[^a-z0-9]+", "-", text_of(node["children"]).lower()).strip("-") or "section"
            counts[f"#{slug}"] += 1
            node["id"] = slug if counts[f"#{slug}"] == 1 else f"{slug}--{counts[f'#{slug}']}"
        elif node["kind"] in ("figure", "panels") and node["title"]:
            counts["figure"] += 1
            node["number"] = counts["figure"]
        elif node["kind"] == "glossary":
            node["terms"] = sorted(definitions.items(), key=lambda item: item[0].lower())
        elif node["kind"] == "term":
            if node["name"].lower() not in by_lower:
                hint = suggest(node["name"], definitions)
                raise UserError(f"a template uses the term {node['name']!r}, which glossary.yaml lacks. {hint}")
            node["definition"] = by_lower[node["name"].lower()]


def _read_glossary(file: Path) -> dict[str, str]:
    try:
        return {term: str(meaning) for term, meaning in yaml.load(file.read_bytes(), yaml.BaseLoader).items()}
    except (yaml.YAMLError, AttributeError):
        raise UserError(f"{file} must hold lines of the form `term: definition`. Mend the file.") from None
