"""Fill the templates once, and draw the HTML and the PDF from the result."""

import traceback
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jinja2
from markupsafe import Markup

from innerproduct.base.errors import UserError, describe
from innerproduct.config.steps import find_steps
from innerproduct.report import filters
from innerproduct.report.crossrefs import finish
from innerproduct.report.environment import Environment
from innerproduct.report.helpers import Helpers
from innerproduct.report.pages import to_html
from innerproduct.report.pdf import to_pdf
from innerproduct.report.tree import Node
from innerproduct.results.numbers import Numbers, failures
from innerproduct.results.outcome import Folder


def build_report(numbers: Numbers, folders: dict[str, Folder], settings: dict[str, Any]) -> dict[str, bytes]:
    """The files, by their names under results/."""
    try:
        nodes = _fill_templates(numbers, folders, settings)
        finish(nodes)
        # Typst compiles outside Python, so the two can be made at once.
        with ThreadPoolExecutor(1) as beside:
            pdf = beside.submit(to_pdf, nodes, settings)
            files = {**to_html(nodes, numbers, settings), "report.pdf": pdf.result()}
    except jinja2.TemplateSyntaxError as error:
        raise UserError(f"{error.filename}, line {error.lineno}: {error.message}. Mend the template.") from None
    except (jinja2.TemplateError, TypeError, ValueError, LookupError, ArithmeticError, AttributeError) as error:
        frames = [one for one in traceback.extract_tb(error.__traceback__) if one.filename.endswith((".md", ".html"))]
        if not frames:
            raise
        raise UserError(
            f"{frames[-1].filename}, line {frames[-1].lineno}: {describe(error)}. Mend the template."
        ) from None
    return files


def _fill_templates(numbers: Numbers, folders: dict[str, Folder], settings: dict[str, Any]) -> list[Node]:
    def swap_for_placeholder(value: Any) -> Markup:
        return value if isinstance(value, Markup) else helpers.parser.hold(filters.as_node(value))

    environment = Environment(swap_for_placeholder)
    helpers = Helpers(environment, numbers, find_steps(), settings["publish"], folders)

    def called(helper: Any) -> Any:
        # What a `call` block gives is printed as it is, without `finalize`.
        return lambda *args, **named: (
            helpers.parser.hold(helper(*args, **named)) if "caller" in named else helper(*args, **named)
        )

    environment.filters["names"] = helpers.names
    environment.globals |= {name: called(getattr(helpers, name)) for name in helpers.OFFERED}
    environment.globals |= {
        "numbers": numbers,
        "models": helpers.models,
        "inputs": numbers["inputs"],
        "lesson_inputs": helpers.default_inputs,
        "report": settings,
        "steps": list(helpers.steps),
        "failures": failures(numbers),
        "plot_failures": {name: one.plot_failure for name, one in helpers.folders.items() if one.plot_failure},
    }
    return helpers.parser.blocks(environment.get_template("report.md").render())
