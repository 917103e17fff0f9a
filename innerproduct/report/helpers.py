"""The functions that templates call. docs/customising.md lists them."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from markupsafe import Markup

from innerproduct.base.paths import comparison_folder, step_folder
from innerproduct.report import filters
from innerproduct.report.evidence import Evidence, remark
from innerproduct.report.phrases import in_words, read_phrases
from innerproduct.report.tree import Node, Parser
from innerproduct.results.numbers import Numbers, leaves, tally_labels
from innerproduct.results.outcome import Folder
from innerproduct.sources.source import MEASURED

Caller = Callable[..., Markup]


class Helpers(Evidence):
    OFFERED = (
        *("having", "foundation", "where", "featured", "by_model", "follow", "each", "figure", "figures", "moving"),
        *("evidence", "listing", "session", "note", "details", "on_screen", "searchable", "tally", "glossary"),
        *("standard", "in_words", "section_of", "other_steps", "scalars", "figure_names", "tables_in", "folder_of"),
    )

    @cached_property
    def parser(self) -> Parser:
        return Parser()

    def by_model(self, models: list[Numbers], caller: Caller) -> Node:
        """As in "3 in a and b; 5 in c", so that a sentence is not repeated for each model."""
        groups: dict[str, tuple[Node, list[Numbers]]] = {}
        for model in models:
            value = Node("span", self.parser.inline(caller(model)))
            groups.setdefault(repr(value), (value, []))[1].append(model)
        parts = (filters.joined([value, " in ", self.names(group)], "") for value, group in groups.values())
        return filters.joined(parts, "; ")

    def follow(self, *steps: str, caller: Caller) -> Node:
        """The block for one model: in the HTML the chosen one, and in the PDF the first that has something to show."""
        node = self._panels(steps, lambda model: self.parser.blocks(caller(model)), grid=False, title=[])
        filled = [panel for panel in node["children"] if panel["children"]]
        if filled:
            node["follows"] = min(filled, key=lambda panel: self.models[panel["model"]]["status"] != MEASURED)["model"]
        return node

    def each(self, step: str, caller: Caller) -> Node:
        """One panel for each model. The HTML shows the chosen model's; the PDF shows them all."""
        return self._panels((step,), lambda model: self.parser.blocks(caller(model)), grid=False, title=[])

    def figures(self, step: str, name: str, alt: str, caller: Caller) -> Node:
        """The same figure for each model, under one caption."""

        def image(model: Numbers) -> list[Node]:
            return self._image(self.folder_of(step, model), name, f"{model['name']}: {alt}")

        return self._panels((step,), image, grid=True, title=self.parser.inline(caller()))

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

    def on_screen(self, caller: Caller) -> Node:
        """Left out of the PDF."""
        return Node("screen", self.parser.blocks(caller()))

    def searchable(self, label: str, caller: Caller) -> Node:
        """In the HTML, a box that narrows the block's tables to the rows that hold what is typed."""
        return Node("searchable", self.parser.blocks(caller()), label=label)

    def in_words(self, number: str) -> str:
        return in_words(number, self._phrases)

    def section_of(self, step: str | None, text: Any) -> Node:
        """The text, as a link to the section that presents the step if there is one."""
        return Node("span", self._inline(text)) if step is None else Node("reference", self._inline(text), step=step)

    def tally(self) -> Node:
        return Node("tally", counts=self.numbers["tally"], labels=tally_labels(self.numbers["tally"]))

    def glossary(self) -> Node:
        return Node("glossary")

    def folder_of(self, step: str | Numbers, model: Numbers | None = None) -> str:
        """Of a step, or of a comparison."""
        if isinstance(step, dict):
            return comparison_folder(step["a"], step["b"])
        return step_folder(step, model["name"] if model else None)

    def figure_names(self, folder: str) -> list[str]:
        files = self.folders[folder].files if folder in self.folders else {}
        return [name.removesuffix(".svg") for name in files if name.endswith(".svg")]

    def scalars(self, result: Numbers) -> list[tuple[str, Any]]:
        return list(leaves(result))

    @cached_property
    def _phrases(self) -> dict[str, str]:
        return read_phrases("number-words.yaml")

    def _inline(self, value: Any) -> list[Node]:
        return self.parser.inline(value) if isinstance(value, Markup) else filters.joined([value])["children"]

    def _panels(self, steps: tuple[str, ...], content: Callable[[Numbers], list[Node]], **fields: Any) -> Node:
        panels = []
        for index, model in enumerate(self.models):
            lack = next(filter(None, (self._lack(model, step) for step in steps)), None)
            children = [] if lack else content(model)
            absent = None if children else lack or "it has nothing to show here"
            panels.append(Node("panel", children, model=index, text=model["name"], absent=absent))
        return Node("panels", panels, **fields) if any(panel["children"] for panel in panels) else Node("blocks")

    def _image(self, folder: str, name: str, alt: str) -> list[Node]:
        held = self.folders.get(folder, Folder({}, None))
        if held.plot_failure:
            return [remark("failure", f"This plot failed: {held.plot_failure}")]
        svg = held.files.get(f"{name}.svg")
        return [Node("image", svg=svg.decode(), alt=alt)] if svg else []
