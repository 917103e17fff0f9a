"""Fill the templates once, and draw the HTML and the PDF from the result."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

from innerproduct.base.errors import UserError
from innerproduct.base.paths import layered
from innerproduct.config.article import read_article
from innerproduct.config.fields import ReportSettings
from innerproduct.config.schema import first_problem, load_schema
from innerproduct.config.steps import find_steps
from innerproduct.report.crossrefs import finish
from innerproduct.report.environment import Environment, naming_the_template
from innerproduct.report.filters import shown
from innerproduct.report.findings import Findings
from innerproduct.report.helpers import Helpers, Run
from innerproduct.report.markdown import Parser
from innerproduct.report.pages import to_html
from innerproduct.report.pdf import to_pdf
from innerproduct.report.tree import Node
from innerproduct.results.outcome import Folder, Outcome
from innerproduct.results.stored import Numbers, result_of, with_steps

NOT_THE_SHIPPED_STEP = Outcome(skipped="a step of your own has this name").stored()


def build_report(
    numbers: Numbers, folders: dict[str, Folder], settings: ReportSettings, template: str = "report.md"
) -> dict[str, bytes]:
    """The files, by their names under results/."""
    run = Run(numbers, folders, settings, find_steps())
    if article := read_article(settings):
        from innerproduct.report.article.build import build_article  # which builds on this module

        return build_article(article, run)
    return write(finish(fill(run, template)), run)


def fill(run: Run, template: str) -> list[Node]:
    """A shipped template sees a user's step of a shipped name only if it finds in the result all that it reads."""
    foreign = frozenset(name for name, step in run.steps.items() if step.replaces)
    for step in sorted(foreign):
        if _fits(step, replace(run, foreign=foreign - {step}), template):
            foreign -= {step}
    run = replace(run, foreign=foreign)
    return _fill(run, _as_shipped_templates_see(run), template)


def write(nodes: list[Node], run: Run) -> dict[str, bytes]:
    # Typst compiles outside Python, so the two can be made at once.
    with naming_the_template(), ThreadPoolExecutor(1) as beside:
        pdf = beside.submit(to_pdf, nodes, run.settings)
        return {**to_html(nodes, run), "report.pdf": pdf.result()}


def environment_for(run: Run, parser: Parser) -> Environment:
    """With every value, helper and filter that a template may use."""
    environment = Environment(parser)
    helpers = Helpers(run, environment)
    environment.globals |= helpers.offered() | {"findings": Findings(environment, run.steps)}
    environment.filters["names"] = helpers.names
    return environment


def _fill(run: Run, shipped_view: Run, template: str) -> list[Node]:
    parser = Parser()
    environment = environment_for(run, parser)
    offered = Helpers(shipped_view, environment).offered()
    for name in environment.list_templates(["md"]):
        # The sections are there to present the user's steps.
        if not name.startswith("sections/") and not any((own / name).exists() for own in layered("templates")[:-1]):
            environment.globals_of[name] = offered
    with naming_the_template():
        return parser.blocks(environment.get_template(template).render())


def _fits(step: str, run: Run, template: str) -> bool:
    read: list[str] = []

    class Watched(dict[str, Any]):
        def __getitem__(self, key: str) -> Any:
            value = super().__getitem__(key)  # asking whether it failed is no reading of it
            read.append(key)
            return value

    view = _as_shipped_templates_see(run)
    models, foundations = view.numbers["models"], view.numbers["foundations"]
    foundations |= {step: Watched(foundations[step])} if step in foundations else {}
    for name in [name for name in models if step in models[name]]:
        models[name] = with_steps(models[name], {step: Watched(result_of(models[name], step))})
    try:
        _fill(run, view, template)
    except UserError:
        return False
    return bool(read)


def _as_shipped_templates_see(run: Run) -> Run:
    """Without the user's steps and inputs that have a shipped name and another meaning."""
    inputs, schema = dict(run.numbers["inputs"]), load_schema("inputs")
    for name in {name for step in run.steps.values() if step.own for name in step.inputs} & inputs.keys():
        if first_problem({name: inputs[name]}, schema):
            is_text = isinstance(schema["properties"][name].get("default"), str)
            inputs[name] = shown(inputs[name]) if is_text else []
    # The user's step may need a model where the shipped one does not, or the other way round.
    absent = dict.fromkeys(run.foreign, NOT_THE_SHIPPED_STEP)
    models = {name: with_steps(model, absent) for name, model in run.numbers["models"].items()}
    foundations = run.numbers["foundations"] | absent
    numbers: Numbers = {**run.numbers, "inputs": inputs, "models": models, "foundations": foundations}
    return replace(run, numbers=numbers, hidden=run.foreign)
