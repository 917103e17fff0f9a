"""The helpers that make the parts of a page: panels, figures, notes and links."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from markupsafe import Markup

from innerproduct.base.errors import UserError, suggest
from innerproduct.base.paths import comparison_folder, step_folder
from innerproduct.report import filters
from innerproduct.report.helpers.claims import Claims
from innerproduct.report.helpers.evidence import Evidence, remark
from innerproduct.report.helpers.selectors import NamedModel
from innerproduct.report.phrases import in_words, read_phrases
from innerproduct.report.tree import Node
from innerproduct.results.comparison import most_changed, worst_first
from innerproduct.results.numbers import failures, leaves, tally_labels
from innerproduct.results.outcome import Folder
from innerproduct.results.stored import StepResult
from innerproduct.results.stored_comparison import ListedComparison
from innerproduct.sources.source import MEASURED
from innerproduct.text import visible, visible_token

Caller = Callable[..., Markup]


class Helpers(Evidence):
    OFFERED: tuple[str, ...] = (
        *("having", "foundation", "where", "featured", "standard", "other_steps", "skipped", "scalars", "in_words"),
        *("follow", "each", "by_model", "figure", "figures", "moving", "shaded", "folder_of", "figure_names"),
        *("note", "details", "on_screen", "searchable", "tally", "glossary", "section_of"),
        *("evidence", "tables_in", "listing", "session"),
    )

    def offered(self) -> dict[str, Any]:
        """What a template has by name."""

        def callable_as_block(helper: Callable[..., Any]) -> Callable[..., Any]:
            # What a `call` block gives is printed as it is, without `finalize`.
            return lambda *arguments, **named: (
                self.parser.hold(helper(*arguments, **named)) if "caller" in named else helper(*arguments, **named)
            )

        run = self.run
        return {name: callable_as_block(getattr(self, name)) for name in self.OFFERED} | {
            "worst_first": worst_first,
            "most_changed": most_changed,
            "numbers": run.numbers,
            "models": run.models,
            "inputs": run.numbers["inputs"],
            "lesson_inputs": self.default_inputs,
            "report": run.settings,
            "steps": [step for step in run.steps if step not in run.hidden],
            "claims": Claims(run.numbers["claims"]),
            "failures": failures(run.numbers),
            "plot_failures": {name: folder.plot_failure for name, folder in run.folders.items() if folder.plot_failure},
        }

    def follow(self, *steps: str, named: bool = True, caller: Caller) -> Node:
        """The block for one model: in the HTML the chosen one, and in the PDF the first that has something to show."""
        node = self._panels(steps, lambda model: self.parser.blocks(caller(model)), named=named)
        if filled := [panel["model"] for panel in node["children"] if panel["children"]]:
            node["follows"] = min(filled, key=lambda place: self.run.models[place]["status"] != MEASURED)
        return node

    def each(self, step: str, caller: Caller) -> Node:
        """One panel for each model. The HTML shows the chosen model's; the PDF shows them all."""
        return self._panels((step,), lambda model: self.parser.blocks(caller(model)))

    def by_model(self, models: list[NamedModel], caller: Caller) -> Node:
        """As in "3 in a and b; 5 in c", so that a sentence is not repeated for each model."""
        groups: dict[str, tuple[Node, list[NamedModel]]] = {}
        for model in models:
            value = Node("span", self.parser.inline(caller(model)))
            groups.setdefault(str(value), (value, []))[1].append(model)
        parts = (filters.joined([value, " in ", self.names(group)], "") for value, group in groups.values())
        return filters.joined(parts, "; ")

    def figures(self, step: str, name: str, alt: str, caller: Caller) -> Node:
        """The same figure for each model, under one caption."""

        def image(model: NamedModel) -> list[Node]:
            return self._image(self.folder_of(step, model), name, f"{model['name']}: {alt}")

        return self._panels((step,), image, grid=True, title=self.parser.inline(caller()))

    def figure(self, folder: str, name: str, alt: str, caller: Caller) -> Node:
        images = self._image(folder, name, alt)
        drawn = any(node["kind"] == "image" for node in images)
        return Node("figure", images, title=self.parser.inline(caller())) if drawn else Node("blocks", images)

    def moving(self, name: str, data: Any, caller: Caller) -> Node:
        """A moving figure. What the block holds is its still form."""
        return Node("moving", self.parser.blocks(caller()), name=name, data=data)

    def shaded(self, tokens: Sequence[str], values: Sequence[float | None], label: str, most: int = 400) -> Node:
        """Text with each token coloured by its value: blue below zero and red above."""
        if len(tokens) != len(values):
            raise ValueError(f"`shaded` needs a value for each token, and got {len(values)} for {len(tokens)}")
        finite = [value for value in values[:most] if value is not None]
        ends = min([0, *finite]), max([0, *finite])
        largest = max(-ends[0], ends[1]) or 1
        pieces = [
            Node(
                "shade",
                text=visible(text) if text.strip(" ") else visible_token(text),
                level=round((value or 0) / largest, 2),
                value="no value" if value is None else filters.digits(value, 3),
            )
            for text, value in zip(tokens[:most], values, strict=False)
        ]
        cut = f", for the first {most:,} of {len(tokens):,} tokens" if len(tokens) > most else ""
        scale = [{"level": round(end / largest, 2), "value": filters.digits(end, 3)} for end in ends]
        return Node("shaded", pieces, title=[*self._inline(label), filters.as_node(cut)], scale=scale)

    def note(self, role: str, title: str, caller: Caller) -> Node:
        children = self.parser.blocks(caller())
        if not children:
            return Node("blocks")
        return Node("note", children, role=role, title=self._inline(title) if title else [])

    def details(self, title: Any, caller: Caller) -> Node:
        return Node("details", self.parser.blocks(caller()), title=self._inline(title))

    def on_screen(self, caller: Caller) -> Node:
        """Left out of the PDF."""
        return Node("screen", self.parser.blocks(caller()))

    def searchable(self, label: str, caller: Caller) -> Node:
        """In the HTML, a box that narrows the block's tables to the rows that hold what is typed."""
        return Node("searchable", self.parser.blocks(caller()), label=label)

    def section_of(self, step: str | ListedComparison | None, text: Any, model: str | None = None) -> Node:
        """The text, as a link to the section that presents a step or a comparison, if there is one."""
        if step is None:
            return Node("span", self._inline(text))
        target = self.folder_of(step) if isinstance(step, dict) else step
        shown = [model["name"] for model in self.run.models]
        if model is not None and model not in shown:
            if model not in self.run.numbers["models"]:
                raise UserError(f"there is no model {model!r}. {suggest(model, shown)}")
            return Node("span", self._inline(text))  # the section has only other models' numbers
        return Node("reference", self._inline(text), target=target, model=model)

    def in_words(self, number: str) -> str:
        return in_words(number, self._phrases)

    def tally(self) -> Node:
        counts = self.run.numbers["tally"]
        return Node("tally", counts=counts, labels=tally_labels(counts))

    def glossary(self) -> Node:
        return Node("glossary")

    def folder_of(self, step: str | ListedComparison, model: NamedModel | None = None) -> str:
        """Of a step, or of a comparison."""
        if isinstance(step, dict):
            return comparison_folder(step["a"], step["b"])
        return step_folder(step, model["name"] if model else None)

    def figure_names(self, folder: str) -> list[str]:
        return [name.removesuffix(".svg") for name in self._folder(folder).files if name.endswith(".svg")]

    def scalars(self, result: StepResult) -> list[tuple[str, Any]]:
        return list(leaves(result))

    @cached_property
    def _phrases(self) -> dict[str, str]:
        return read_phrases("number-words.yaml")

    def _inline(self, value: Any) -> list[Node]:
        return self.parser.inline(value) if isinstance(value, Markup) else filters.joined([value])["children"]

    def _panels(self, steps: tuple[str, ...], content: Callable[[NamedModel], list[Node]], **fields: Any) -> Node:
        panels = []
        for place, model in enumerate(self.run.models):
            lack = self._lack(model, steps)
            children = content(model) if lack is None else []
            absent = None if children else lack or "it has nothing to show here"
            not_run = " and ".join(model["source"].get("not_run") or ())
            label = model["name"] + (f" (it also quantises {not_run}, which was not run)" if not_run else "")
            panels.append(Node("panel", children, model=place, name=model["name"], text=label, absent=absent))
        if not any(panel["children"] for panel in panels):
            return Node("blocks")
        return Node("panels", panels, steps=steps, **{"named": True, "grid": False, "title": []} | fields)

    def _folder(self, folder: str) -> Folder:
        hidden = not folder.startswith("comparisons/") and folder.rpartition("/")[2] in self.run.hidden
        return Folder({}) if hidden else self.run.folders.get(folder, Folder({}))

    def _image(self, folder: str, name: str, alt: str) -> list[Node]:
        if failure := self._folder(folder).plot_failure:
            return [remark("failure", f"This plot failed: {failure}")]
        svg = self._folder(folder).files.get(f"{name}.svg")
        return (
            [
                Node(
                    "image",
                    svg=svg.decode(),
                    alt=visible(self.parser.plain(alt) if isinstance(alt, Markup) else str(alt)),
                )
            ]
            if svg
            else []
        )
