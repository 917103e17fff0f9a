"""The helpers that show a step's code and tables, and say why a model lacks its result."""

import ast
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from innerproduct.base.paths import comparison_folder, layered, step_folder
from innerproduct.base.redact import without_secrets
from innerproduct.base.tables import to_csv
from innerproduct.config.schema import default_config
from innerproduct.config.steps import find_file
from innerproduct.report import filters
from innerproduct.report.helpers.selectors import NamedModel, Selectors
from innerproduct.report.tree import Node, Table
from innerproduct.results.numbers import leaves
from innerproduct.results.outcome import FAILED, NOT_LISTED, Folder, Outcome, has_result
from innerproduct.results.stored import StepResult, result_of, steps_of
from innerproduct.sources.source import MEASURED, UNAVAILABLE
from innerproduct.text import visible

LONGEST_LISTED = 500  # values of one list, in the table of a result's numbers


@dataclass(frozen=True)
class OtherStep:
    name: str
    foundation: bool
    about: str | None


@dataclass(frozen=True)
class Skipped:
    models: list[NamedModel]
    steps: list[str]
    reason: str


class Evidence(Selectors):
    def listing(self, step: str, function: str | None = None) -> Node:
        """A step's file, or one function from it or from the files of steps/ that it imports."""
        if self._known(step) in self.run.hidden:
            return Node("blocks")
        sources = list(_with_imports(self.run.steps[step].file).values())
        for source in sources if function else []:
            for node in _parsed(source).body:
                if isinstance(node, ast.FunctionDef) and node.name == function:
                    return Node("listing", text=ast.get_source_segment(source, node))
        return Node("listing", text=sources[0])

    def session(self, code: str, printed: list[list[Any]]) -> Node:
        """Lines of Python, and under them the values of each `print`, as Python writes them."""
        output = [" ".join(map(_as_printed, values)) for values in printed]
        code, text = ("\n".join(map(visible, lines)) for lines in (code.split("\n"), output))
        return Node("blocks", [Node("listing", text=code), Node("listing", text=text, output=True)])

    def evidence(self, *steps: str) -> Node:
        """Why any model lacks these steps' results, then their code and tables."""
        shown = [step for step in steps if self._known(step) not in self.run.hidden]
        if not shown:
            return Node("foreign")
        files = {name: text for step in shown for name, text in _with_imports(self.run.steps[step].file).items()}
        sources = [{"file": name, "text": text} for name, text in files.items()]
        tables = [table for step in shown for table in self._tables_of(step)]
        gaps = [gap for step in shown for gap in self._gaps(step)]
        gaps += self._not_run([step for step in shown if self.run.steps[step].needs_weights])
        return Node("blocks", [*gaps, Node("evidence", about=shown, sources=sources, tables=tables)])

    def tables_in(self, folder: str) -> Node:
        comparisons = {comparison_folder(pair["a"], pair["b"]): pair for pair in self.run.numbers["comparisons"]}
        tables = self._tables(folder, comparisons.get(folder), "comparison", None)
        if moved := folder in comparisons and comparisons[folder].get("moved"):
            tables.append(Table(f"{folder}/moved.csv", "moved.csv", to_csv(moved).encode(), None, derived=True))
        return Node("evidence", about=[folder], sources=[], tables=tables)

    def other_steps(self) -> list[OtherStep]:
        """Those that no chapter presents: the user's own."""
        presented: set[str] = set()
        for file, text in _templates_in_reach(self.run.settings["chapters"]).items():
            named = set(re.findall(r"\w+", " ".join(re.findall(r"evidence\(([^)]*)\)", text))))
            is_shipped = file.is_relative_to(layered("templates")[-1])
            only_if_standard = named if is_shipped else set(re.findall(r'standard\("(\w+)"\)', text))
            presented |= named - (only_if_standard & self.run.foreign)
        return [
            OtherStep(name, step.is_foundation, ast.get_docstring(_parsed(_source(step.file))))
            for name, step in self.run.steps.items()
            if name not in presented
        ]

    def skipped(self, rare: Collection[str] = ()) -> list[Skipped]:
        """What was asked of the models with weights, and did not apply. Few models have what the `rare` steps need."""
        inputs, lacking = self.run.numbers["inputs"], dict[tuple[str, tuple[str, ...]], list[NamedModel]]()
        asked = [
            step
            for name, step in self.run.steps.items()
            if not (step.is_foundation or name in rare or name in self.run.hidden)
            and all(inputs.get(needed) != [] for needed in set(step.inputs) - step.optional)
        ]
        for model in (model for model in self.run.models if model["status"] == MEASURED):
            results, by_reason = steps_of(model), dict[str, list[str]]()
            for step in asked:
                reason = Outcome.read(results.get(step.name, {})).skipped
                if reason is not None and (step.by_default or reason != NOT_LISTED):
                    by_reason.setdefault(reason, []).append(step.name)
            for reason, steps in by_reason.items():
                lacking.setdefault((reason, tuple(steps)), []).append(model)
        return [Skipped(models, list(steps), reason) for (reason, steps), models in lacking.items()]

    @cached_property
    def _tables_of(self) -> Callable[[str], list[Table]]:
        """Several sections may rest on one step."""
        return cache(lambda step: list(self._step_tables(step)))

    def _step_tables(self, step: str) -> Iterator[Table]:
        if self.run.steps[step].is_foundation:
            yield from self._tables(step_folder(step, None), self.run.numbers["foundations"][step], step, None)
        else:
            for place, model in enumerate(self.run.models):
                yield from self._tables(step_folder(step, model["name"]), result_of(model, step), step, place)

    def _tables(self, folder: str, result: Mapping[str, Any] | None, name: str, model: int | None) -> list[Table]:
        """A result's own tables, and one of all its numbers, so that each that a sentence prints can be looked up."""
        tables = [
            Table(f"{folder}/{file}".removeprefix("./"), file, content, model)
            for file, content in self.run.folders.get(folder, Folder({})).files.items()
            if file.endswith(".csv")
        ]
        if result and has_result(result):
            content = to_csv([{"number": path, "value": value} for path, value in leaves(_abridged(result))]).encode()
            tables.append(Table(f"numbers/{folder}.csv", f"{name}.csv (all numbers)", content, model, derived=True))
        return tables

    def _not_run(self, steps: list[str]) -> list[Node]:
        """Of each model that these steps measured, what its own runtime would round and they did not."""
        return [
            remark("gap", model["name"], " also quantises ", filters.listed(parts), ", and that was not run here.")
            for model in self.run.models
            if (parts := model["source"].get("not_run")) and any(has_result(result_of(model, step)) for step in steps)
        ]

    def _gaps(self, step: str) -> list[Node]:
        if self.run.steps[step].is_foundation:
            result = self.run.numbers["foundations"][step]
            return [] if has_result(result) else [_gap(step, outcome, why, None) for outcome, why in result.items()]
        needs_weights = self.run.steps[step].needs_weights
        able = [
            model
            for model in self.run.models
            if model["status"] == MEASURED or not (needs_weights or model["status"] == UNAVAILABLE)
        ]
        if not able:
            return [remark("gap", f"No model in this run has what the step {step} needs, so it has no result.")]
        groups: dict[tuple[str, str], list[NamedModel]] = {}
        for model in (model for model in able if not has_result(result_of(model, step))):
            groups.setdefault(next(iter(result_of(model, step).items())), []).append(model)
        return [
            _gap(step, outcome, reason, self.names(models, "all" if outcome == FAILED else "any of the"))
            for (outcome, reason), models in groups.items()
        ]


_parsed = cache(ast.parse)


def _source(file: Path) -> str:
    return without_secrets(file.read_bytes()).decode("utf-8-sig", "replace")


def _with_imports(step_file: Path) -> dict[str, str]:
    """By their names: the step's file, and then each file of steps/ that it imports, directly or not."""
    files = [step_file]
    for file in files:
        names = re.findall(r"^from \.(\w+) import ", _source(file), re.MULTILINE)
        files += [found for name in dict.fromkeys(names) if (found := find_file(f"{name}.py")) and found not in files]
    return {file.name: _source(file) for file in files}


def _templates_in_reach(chapters: list[str]) -> dict[Path, str]:
    """Those that this report or the default one can reach. Any other is a draft, and stays unread."""
    folders, texts = layered("templates"), {}
    names = [
        "report.md",
        *(f"chapters/{name}.md" for name in [*chapters, *default_config()["report"]["chapters"]]),
    ]
    for name in names:
        for file in (folder / name for folder in folders if not name.startswith("sections/")):
            if file.is_file() and file not in texts:
                texts[file] = file.read_text("utf-8")
                names += re.findall(r"""(?:include|import|from|extends)[\s\[]+["']([^"'\n]+\.md)["']""", texts[file])
    return texts


def _abridged(result: Mapping[str, Any]) -> StepResult:
    """With the length of each list, which is all that is given of a long one."""
    kept: StepResult = {}
    for key, value in result.items():
        if isinstance(value, list):
            kept[f"len({key})"] = len(value)
            if next(islice(leaves(value), LONGEST_LISTED, None), None):
                value = "too long for this table: see numbers.json"
        kept[key] = _abridged(value) if isinstance(value, dict) else value
    return kept


def _as_printed(value: Any) -> str:
    if isinstance(value, list):
        return "[" + ", ".join(repr(item) if isinstance(item, str) else _as_printed(item) for item in value) + "]"
    return "nan" if value is None else str(value)


def _gap(step: str, outcome: str, reason: str, names: Node | None) -> Node:
    if reason == NOT_LISTED and names:
        return remark("gap", "The step ", filters.code(step), " was not asked for on ", names, ".")
    role, verb, link = ("failure", "failed", " on ") if outcome == FAILED else ("gap", "does not apply", " to ")
    return remark(role, "The step ", filters.code(step), f" {verb}", *([link, names] if names else []), f": {reason}.")


def remark(role: str, *parts: Any) -> Node:
    return Node("note", [Node("paragraph", filters.joined(parts, "")["children"])], role=role, title=[])
