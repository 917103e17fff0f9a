"""A step stores which of its findings hold, by name. templates/findings.yaml has the sentence for each name."""

from collections.abc import Collection, Iterator, Mapping
from functools import cached_property, reduce
from typing import Any

import jinja2
import yaml
from markupsafe import Markup

from innerproduct.base.errors import UserError, suggest
from innerproduct.base.paths import layered
from innerproduct.report.helpers.selectors import NamedModel
from innerproduct.results.outcome import has_result
from innerproduct.results.stored import result_of

FILE = "findings.yaml"


class Findings:
    """In a template, `findings(m, "rank")` gives a list item for each finding of that model's `rank` that holds."""

    def __init__(self, environment: jinja2.Environment, steps: Collection[str]) -> None:
        self.environment, self._steps = environment, steps
        self._compiled: dict[str, jinja2.Template] = {}

    def __call__(self, model: NamedModel, place: str, **values: Any) -> Markup:
        """`place` is a step, or a part of its result such as "pairs.baseline". A sentence knows that part as `r`."""
        result = self._reach(model, place.split("."))
        return Markup("".join(f"- {sentence}\n" for sentence in self._worded(result, place, m=model, **values)))

    def text(self, result: Mapping[str, Any], heading: str, **values: Any) -> Markup:
        """As running text. `result` is anything that holds `findings`, and their sentences stand under `heading`."""
        return Markup(" ".join(self._worded(result, heading, **values)))

    def across(self, models: list[NamedModel], heading: str) -> Markup:
        """The sentences under `heading` have names such as "rank.loses". Each is said once, of the `group` it fits."""
        if heading not in self.sentences:
            raise UserError(f"templates/{FILE} has no heading {heading!r}. {suggest(heading, self.sentences)}")
        items = []
        for name in self.sentences[heading]:
            if "." not in name or name.partition(".")[0] not in self._steps:
                raise UserError(f"templates/{FILE}, {heading}, {name}: name it by a step and a finding, as rank.loses.")
            step, *inner, finding = name.split(".")
            measured = (model for model in models if step in model and has_result(result_of(model, step)))
            if group := [model for model in measured if self._reach(model, [step, *inner, "findings", finding])]:
                items.append(f"- {self._say(heading, name, group=group)}\n")
        return Markup("".join(items))

    @cached_property
    def sentences(self) -> dict[str, dict[str, str]]:
        """By place and then by name, in the order in which they are said. The user's file adds to the shipped one."""
        sentences: dict[str, dict[str, str]] = {}
        for file in (folder / FILE for folder in reversed(layered("templates")) if (folder / FILE).is_file()):
            try:
                for place, own in (yaml.safe_load(file.read_bytes()) or {}).items():
                    sentences.setdefault(place, {}).update({name: text.strip() for name, text in own.items()})
            except (yaml.YAMLError, AttributeError):
                form = "each step's name, and under it lines of the form `finding: sentence`"
                raise UserError(f"{file} must hold {form}. Mend the file.") from None
        return sentences

    def _reach(self, result: Any, keys: list[str]) -> Any:
        """As a template would, so that a finding which is absent is an error, and is not taken to be false."""
        return reduce(self.environment.getitem, keys, result)

    def _worded(self, result: Any, heading: str, **values: Any) -> Iterator[str]:
        holding = {name for name, holds in self.environment.getitem(result, "findings").items() if holds}
        sentences = self.sentences.get(heading, {})
        if unworded := sorted(holding - sentences.keys()):
            raise UserError(f"templates/{FILE} has no sentence for {unworded[0]!r} under {heading!r}. Add one.")
        return (self._say(heading, name, r=result, **values) for name in sentences if name in holding)

    def _say(self, heading: str, name: str, /, **values: Any) -> str:
        text = self.sentences[heading][name]
        try:
            if text not in self._compiled:
                self._compiled[text] = self.environment.from_string(text)
            return self._compiled[text].render(values)
        except (jinja2.TemplateSyntaxError, jinja2.UndefinedError) as error:
            raise UserError(f"templates/{FILE}, {heading}, {name}: {error.message}. Mend the sentence.") from None
