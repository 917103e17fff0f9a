"""The helpers with which a template picks what to speak of."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, TypeVar

from jinja2 import TemplateSyntaxError

from innerproduct.base.errors import UserError, suggest
from innerproduct.config.fields import ReportSettings
from innerproduct.config.schema import default_config
from innerproduct.config.steps import Step
from innerproduct.report import filters
from innerproduct.report.environment import Environment
from innerproduct.report.tree import Node
from innerproduct.results.outcome import Folder, Outcome, has_result
from innerproduct.results.series import followed
from innerproduct.results.stored import ModelResults, Numbers, StepResult, result_of
from innerproduct.sources.source import MEASURED

Item = TypeVar("Item", bound=Mapping[str, Any])


class NamedModel(ModelResults):
    name: str


@dataclass(frozen=True)
class Run:
    """All that a report is made from."""

    numbers: Numbers
    folders: Mapping[str, Folder]
    settings: ReportSettings
    steps: Mapping[str, Step]
    foreign: frozenset[str] = frozenset()  # the user's steps that have a shipped step's name, and another meaning
    hidden: frozenset[str] = frozenset()  # the steps that the templates must not present

    @cached_property
    def models(self) -> list[NamedModel]:
        return [{**self.numbers["models"][name], "name": name} for name in followed(self.numbers)]


class Selectors:
    def __init__(self, run: Run, environment: Environment) -> None:
        self.run, self.parser = run, environment.parser
        self.default_inputs = default_config()["inputs"]
        self._condition = cache(lambda text: environment.compile_expression(text, undefined_to_none=False))

    def having(self, *steps: str) -> list[NamedModel]:
        """The models for which these steps have a result. "rank.angles" also asks that the result has that key."""
        return [model for model in self.run.models if not self._lack(model, steps)]

    def foundation(self, step: str) -> list[StepResult]:
        """Its result, as a list of one or none, for a `for` block."""
        result = self.run.numbers["foundations"][self._known(step)]
        return [result] if has_result(result) else []

    def where(self, items: list[Item], condition: str, **values: Any) -> list[list[Item]]:
        """The items that meet a condition, as a list of one group or none. A number that is not finite meets none."""
        try:
            test = self._condition(condition)
        except TemplateSyntaxError as error:
            raise ValueError(f"the condition {condition!r} is not valid: {error.message}") from None

        def meets(item: Item) -> bool:
            try:
                return bool(test({**item, **values}))
            except TypeError as error:
                if "NoneType" in str(error):  # a null, which stands for NaN
                    return False
                raise TypeError(f"in the condition {condition!r}, {error}") from None

        group = [item for item in items if meets(item)]
        return [group] if group else []

    def standard(self, step: str) -> bool:
        """Whether this step exists with the shipped step's meaning."""
        return step in self.run.steps and step not in self.run.foreign

    def featured(self, name: str) -> bool:
        """Whether an input gets its section. When publishing, a default does only if one of the claims rests on it."""
        value = self.run.numbers["inputs"].get(name)
        if not value or not self.run.settings["publish"] or value != self.default_inputs.get(name):
            return bool(value)
        readers = {step.name for step in self.run.steps.values() if name in step.inputs}
        return any(claim["step"] in readers for claim in self.run.numbers["claims"])

    def names(self, models: list[NamedModel], every: str = "all") -> Node:
        names = [model["name"] for model in models]
        with_weights = [model["name"] for model in self.run.models if model["status"] == MEASURED]
        are_all = len(names) == len(self.run.models)
        if len(names) > 4 and (are_all or names == with_weights):
            return filters.as_node(f"{every} {len(names)} models{'' if are_all else ' with weights'}")
        return filters.listed(names)

    def _lack(self, model: NamedModel, wanted: tuple[str, ...]) -> str | None:
        """Why the model does not have all of these results."""
        for step, _, key in (name.partition(".") for name in wanted):
            result = result_of(model, self._known(step))
            if (reason := Outcome.read(result).reason) is not None:
                return reason
            if key and key not in result:
                return f"its {step} has no {key}"
        return None

    def _known(self, step: str) -> str:
        if step not in self.run.steps:
            raise UserError(f"there is no step {step!r}. {suggest(step, self.run.steps)}")
        return step
