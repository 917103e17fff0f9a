"""The functions that templates call. docs/customising.md lists them."""

import ast
import re
from collections.abc import Callable
from functools import cache
from typing import Any

from jinja2 import Environment
from markupsafe import Markup

from innerproduct.base.errors import UserError, suggest
from innerproduct.base.paths import comparison_folder, layered, step_folder
from innerproduct.base.scrubbing import without_secrets
from innerproduct.config.steps import Step
from innerproduct.report import filters
from innerproduct.report.tree import Node, Parser
from innerproduct.results.numbers import Numbers, leaves, tally_labels
from innerproduct.results.outcome import Folder, Outcome
from innerproduct.sources.source import MEASURED, UNAVAILABLE

Caller = Callable[..., Markup]


def has_result(result: Numbers) -> bool:
    return Outcome.read(result).reason is None


class Helpers:
    OFFERED = (
        *("having", "foundation", "where", "each", "figure", "figures", "moving", "evidence", "listing", "note"),
        *("details", "tally", "glossary", "other_steps", "scalars", "figure_names", "tables_in", "folder_of"),
        "by_model",
    )

    def __init__(
        self,
        environment: Environment,
        parser: Parser,
        numbers: Numbers,
        folders: dict[str, Folder],
        steps: dict[str, Step],
    ) -> None:
        self.parser, self.numbers, self.steps = parser, numbers, steps
        self.models = [{**model, "name": name} for name, model in numbers["models"].items()]
        self.folders = folders
        self._condition = cache(lambda text: environment.compile_expression(text, undefined_to_none=False))

    def having(self, *steps: str) -> list[Numbers]:
        """The models for which these steps have a result."""
        return [model for model in self.models if all(has_result(model[self._known(step)]) for step in steps)]

    def foundation(self, step: str) -> list[Numbers]:
        """Its result, as a list of one or none, for a `for` block."""
        return [result for result in [self.numbers["foundations"][self._known(step)]] if has_result(result)]

    def where(self, items: list[Numbers], condition: str, **values: Any) -> list[list[Numbers]]:
        """The items that meet a condition, as a list of one group or none. A number that is not finite meets none."""

        def meets(item: Numbers) -> bool:
            try:
                return bool(self._condition(condition)(**item, **values))
            except TypeError:
                return False

        group = [item for item in items if meets(item)]
        return [group] if group else []

    def names(self, models: list[Numbers], every: str = "all") -> Node:
        own = [model["name"] for model in models]
        with_weights = [model["name"] for model in self.models if model["status"] == MEASURED]
        if len(own) > 4 and (len(own) == len(self.models) or own == with_weights):
            return filters.as_node(
                f"{every} {len(own)} models{'' if len(own) == len(self.models) else ' with weights'}"
            )
        return filters.listed(own)

    def by_model(self, models: list[Numbers], caller: Caller) -> Node:
        """As in "3 in a and b; 5 in c", so that a sentence is not repeated for each model."""
        groups: dict[str, tuple[Node, list[Numbers]]] = {}
        for model in models:
            value = Node("span", self.parser.inline(caller(model)))
            groups.setdefault(repr(value), (value, []))[1].append(model)
        parts = (filters.joined([value, " in ", self.names(group)], "") for value, group in groups.values())
        return filters.joined(parts, "; ")

    def each(self, step: str, caller: Caller) -> Node:
        """One panel for each model. The HTML shows the chosen model's; the PDF shows them all."""
        return self._panels(step, lambda model: self.parser.blocks(caller(model)), grid=False, title=[])

    def figures(self, step: str, name: str, alt: str, caller: Caller) -> Node:
        """The same figure for each model, under one caption."""

        def image(model: Numbers) -> list[Node]:
            return self._image(self.folder_of(step, model), name, f"{model['name']}: {alt}")

        return self._panels(step, image, grid=True, title=self.parser.inline(caller()))

    def figure(self, folder: str, name: str, alt: str, caller: Caller) -> Node:
        images = self._image(folder, name, alt)
        drawn = any(node["kind"] == "image" for node in images)
        return Node("figure", images, title=self.parser.inline(caller())) if drawn else Node("blocks", images)

    def moving(self, name: str, data: Any, caller: Caller) -> Node:
        """A moving figure. What the block holds is its still form."""
        return Node("moving", self.parser.blocks(caller()), name=name, data=data)

    def note(self, role: str, title: str, caller: Caller) -> Node:
        children = self.parser.blocks(caller())
        return (
            Node("note", children, role=role, title=self._inline(title) if title else [])
            if children
            else Node("blocks")
        )

    def details(self, title: Any, caller: Caller) -> Node:
        return Node("details", self.parser.blocks(caller()), title=self._inline(title))

    def tally(self) -> Node:
        return Node("tally", counts=self.numbers["tally"], labels=tally_labels(self.numbers["tally"]))

    def glossary(self) -> Node:
        return Node("glossary")

    def listing(self, step: str, function: str | None = None) -> Node:
        source = without_secrets(self.steps[self._known(step)].file.read_bytes()).decode("utf-8-sig", "replace")
        for node in ast.parse(source).body if function else []:
            if isinstance(node, ast.FunctionDef) and node.name == function:
                return Node("listing", text=ast.get_source_segment(source, node))
        return Node("listing", text=source)

    def evidence(self, *steps: str) -> Node:
        """Why any model lacks these steps' results, then their code and tables."""
        gaps = [gap for step in steps for gap in self._gaps(self._known(step))]
        folders = [
            folder for folder in self.folders if folder.rpartition("/")[2] in steps and "comparisons/" not in folder
        ]
        sources = [{"step": step, "text": self.listing(step)["text"]} for step in steps]
        return Node("blocks", [*gaps, Node("evidence", sources=sources, tables=self._tables(folders))])

    def tables_in(self, folder: str) -> Node:
        return Node("evidence", sources=[], tables=self._tables([folder]))

    def folder_of(self, step: str | Numbers, model: Numbers | None = None) -> str:
        """Of a step, or of a comparison."""
        if isinstance(step, dict):
            return comparison_folder(step["a"], step["b"])
        return step_folder(step, model["name"] if model else None)

    def figure_names(self, folder: str) -> list[str]:
        files = self.folders[folder].files if folder in self.folders else {}
        return [name.removesuffix(".svg") for name in files if name.endswith(".svg")]

    def other_steps(self) -> list[dict[str, Any]]:
        """Those that no chapter presents: the user's own."""
        prose = [
            file for folder in layered("templates") for file in folder.rglob("*.md") if file.parent.name != "sections"
        ]
        calls = [call for file in prose for call in re.findall(r"evidence\(([^)]*)\)", file.read_text("utf-8"))]
        presented = set(re.findall(r"\w+", " ".join(calls)))
        return [
            {
                "name": name,
                "foundation": step.is_foundation,
                "about": ast.get_docstring(ast.parse(self.listing(name)["text"])),
            }
            for name, step in self.steps.items()
            if name not in presented
        ]

    def scalars(self, result: Numbers) -> list[tuple[str, Any]]:
        return list(leaves(result))

    def _known(self, step: str) -> str:
        if step not in self.steps:
            raise UserError(f"a template names the step {step!r}, which does not exist. {suggest(step, self.steps)}")
        return step

    def _inline(self, value: Any) -> list[Node]:
        return self.parser.inline(value) if isinstance(value, Markup) else filters.joined([value])["children"]

    def _panels(self, step: str, content: Callable[[Numbers], list[Node]], **fields: Any) -> Node:
        panels = []
        for index, model in enumerate(self.models):
            result = model[self._known(step)]
            children = content(model) if has_result(result) else []
            absent = None if children else Outcome.read(result).reason or "it has nothing to show here"
            panels.append(Node("panel", children, model=index, text=model["name"], absent=absent))
        return Node("panels", panels, **fields) if any(panel["children"] for panel in panels) else Node("blocks")

    def _image(self, folder: str, name: str, alt: str) -> list[Node]:
        held = self.folders.get(folder, Folder({}, None))
        if held.plot_failure:
            return [_remark("failure", f"This plot failed: {held.plot_failure}")]
        svg = held.files.get(f"{name}.svg")
        return [Node("image", svg=svg.decode(), alt=alt)] if svg else []

    def _tables(self, folders: list[str]) -> list[dict[str, Any]]:
        files = [
            (folder, *file)
            for folder in folders
            if folder in self.folders
            for file in self.folders[folder].files.items()
        ]
        return [
            {"path": f"{folder}/{name}".removeprefix("./"), "text": content.decode()}
            for folder, name, content in files
            if name.endswith(".csv")
        ]

    def _gaps(self, step: str) -> list[Node]:
        if self.steps[step].is_foundation:
            result = self.numbers["foundations"][step]
            return [] if has_result(result) else [_gap(step, outcome, why, None) for outcome, why in result.items()]
        needs_weights = self.steps[step].needs_weights
        able = [
            one
            for one in self.models
            if one["status"] == MEASURED or not (needs_weights or one["status"] == UNAVAILABLE)
        ]
        if not able:
            return [_remark("gap", f"No model in this run has what the step {step} needs, so it has no result.")]
        groups: dict[tuple[str, str], list[Numbers]] = {}
        for model in (model for model in able if not has_result(model[step])):
            groups.setdefault(next(iter(model[step].items())), []).append(model)
        return [
            _gap(step, outcome, reason, self.names(models, "all" if outcome == "failed" else "any of the"))
            for (outcome, reason), models in groups.items()
        ]


def _gap(step: str, outcome: str, reason: str, names: Node | None) -> Node:
    verb, link = ("failed", " on ") if outcome == "failed" else ("does not apply", " to ")
    whom = [link, names] if names else []
    return _remark(
        "failure" if outcome == "failed" else "gap", "The step ", filters.code(step), f" {verb}", *whom, f": {reason}."
    )


def _remark(role: str, *parts: Any) -> Node:
    return Node("note", [Node("paragraph", filters.joined(parts, "")["children"])], role=role, title=[])
