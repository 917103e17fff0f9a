"""A step stores which of its findings hold, by name. templates/findings.yaml has the sentence for each name."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import jinja2
import yaml
from markupsafe import Markup

from innerproduct.base.errors import UserError
from innerproduct.base.paths import layered
from innerproduct.report.helpers.selectors import NamedModel

FILE = "findings.yaml"


class Findings:
    """In a template, `findings(m, "rank")` gives a list item for each finding of that model's `rank` that holds."""

    def __init__(self, environment: jinja2.Environment) -> None:
        self.environment = environment
        self._compiled: dict[str, jinja2.Template] = {}

    def __call__(self, model: NamedModel, place: str, **values: Any) -> Markup:
        """`place` is a step, or a part of its result such as "pairs.baseline". A sentence knows that part as `r`."""
        result: Any = model
        for key in place.split("."):
            result = self.environment.getitem(result, key)
        return Markup("".join(f"- {sentence}\n" for sentence in self._worded(result, place, m=model, **values)))

    def text(self, result: Mapping[str, Any], heading: str, **values: Any) -> Markup:
        """As running text. `result` is anything that holds `findings`, and their sentences stand under `heading`."""
        return Markup(" ".join(self._worded(result, heading, **values)))

    def across(self, models: list[NamedModel], heading: str) -> Markup:
        """The sentences under `heading` have names such as "rank.loses". Each is said once, of the `group` it fits."""
        items = []
        for name in self.sentences.get(heading, {}):
            *place, finding = name.split(".")
            if group := [model for model in models if _holds(model, [*place, "findings", finding])]:
                items.append(f"- {self._template(heading, name).render(group=group)}\n")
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

    def _worded(self, result: Any, heading: str, **values: Any) -> Iterator[str]:
        holding = {name for name, holds in self.environment.getitem(result, "findings").items() if holds}
        sentences = self.sentences.get(heading, {})
        if unworded := sorted(holding - sentences.keys()):
            raise UserError(f"templates/{FILE} has no sentence for {unworded[0]!r} under {heading!r}. Add one.")
        return (self._template(heading, name).render(r=result, **values) for name in sentences if name in holding)

    def _template(self, place: str, name: str) -> jinja2.Template:
        text = self.sentences[place][name]
        if text not in self._compiled:
            try:
                self._compiled[text] = self.environment.from_string(text)
            except jinja2.TemplateSyntaxError as error:
                raise UserError(f"templates/{FILE}, {place}, {name}: {error.message}. Mend the sentence.") from None
        return self._compiled[text]


def _holds(result: Any, keys: list[str]) -> bool:
    for key in keys:
        result = result.get(key) if isinstance(result, dict) else None
    return bool(result)
