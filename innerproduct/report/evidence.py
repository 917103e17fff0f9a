"""The helpers that show a step's code and tables, and say why a model lacks its result."""

import ast
import re
from typing import Any

from jinja2 import Environment

from innerproduct.base.paths import layered
from innerproduct.base.redact import without_secrets
from innerproduct.config.steps import Step
from innerproduct.report import filters
from innerproduct.report.selectors import Choosing, has_result
from innerproduct.report.tree import Node
from innerproduct.results.numbers import Numbers
from innerproduct.results.outcome import Folder
from innerproduct.sources.source import MEASURED, UNAVAILABLE
from innerproduct.text import visible


class Evidence(Choosing):
    def __init__(
        self,
        environment: Environment,
        numbers: Numbers,
        steps: dict[str, Step],
        publish: bool,
        folders: dict[str, Folder],
    ) -> None:
        super().__init__(environment, numbers, steps, publish)
        self.folders = folders

    def listing(self, step: str, function: str | None = None) -> Node:
        source = without_secrets(self.steps[self._known(step)].file.read_bytes()).decode("utf-8-sig", "replace")
        for node in ast.parse(source).body if function else []:
            if isinstance(node, ast.FunctionDef) and node.name == function:
                return Node("listing", text=ast.get_source_segment(source, node))
        return Node("listing", text=source)

    def session(self, code: str, printed: list[list[Any]]) -> Node:
        """Lines of Python, and under them the values of each `print`, as Python writes them."""
        output = [" ".join(map(_as_printed, values)) for values in printed]
        code, text = ("\n".join(map(visible, lines)) for lines in (code.split("\n"), output))
        return Node("blocks", [Node("listing", text=code), Node("listing", text=text, output=True)])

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

    def other_steps(self) -> list[dict[str, Any]]:
        """Those that no chapter presents: the user's own."""
        prose = [
            file for folder in layered("templates") for file in folder.rglob("*.md") if file.parent.name != "sections"
        ]
        presented = {
            name
            for text in (file.read_text("utf-8") for file in prose)
            for name in re.findall(r"\w+", " ".join(re.findall(r"evidence\(([^)]*)\)", text)))
            if self.standard(name) or f'standard("{name}")' not in text
        }
        return [
            {
                "name": name,
                "foundation": step.is_foundation,
                "about": ast.get_docstring(ast.parse(self.listing(name)["text"])),
            }
            for name, step in self.steps.items()
            if name not in presented
        ]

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
            return [remark("gap", f"No model in this run has what the step {step} needs, so it has no result.")]
        groups: dict[tuple[str, str], list[Numbers]] = {}
        for model in (model for model in able if not has_result(model[step])):
            groups.setdefault(next(iter(model[step].items())), []).append(model)
        return [
            _gap(step, outcome, reason, self.names(models, "all" if outcome == "failed" else "any of the"))
            for (outcome, reason), models in groups.items()
        ]


def _as_printed(value: Any) -> str:
    if isinstance(value, list):
        return "[" + ", ".join(repr(item) if isinstance(item, str) else _as_printed(item) for item in value) + "]"
    return "nan" if value is None else str(value)


def _gap(step: str, outcome: str, reason: str, names: Node | None) -> Node:
    verb, link = ("failed", " on ") if outcome == "failed" else ("does not apply", " to ")
    whom = [link, names] if names else []
    return remark(
        "failure" if outcome == "failed" else "gap", "The step ", filters.code(step), f" {verb}", *whom, f": {reason}."
    )


def remark(role: str, *parts: Any) -> Node:
    return Node("note", [Node("paragraph", filters.joined(parts, "")["children"])], role=role, title=[])
