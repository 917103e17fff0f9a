"""The helpers with which a template picks what to speak of."""

from functools import cache
from typing import Any

from jinja2 import Environment, TemplateSyntaxError

from innerproduct.base.errors import UserError, suggest
from innerproduct.config.schema import defaults, load_schema
from innerproduct.config.steps import Step
from innerproduct.report import filters
from innerproduct.report.tree import Node
from innerproduct.results.numbers import Numbers
from innerproduct.results.outcome import Outcome
from innerproduct.sources.source import MEASURED


def has_result(result: Numbers) -> bool:
    return Outcome.read(result).reason is None


class Choosing:
    def __init__(self, environment: Environment, numbers: Numbers, steps: dict[str, Step], publish: bool) -> None:
        self.numbers, self.steps, self.publish = numbers, steps, publish
        self.models = [{**model, "name": name} for name, model in numbers["models"].items()]
        self.default_inputs = defaults(load_schema("config"))["inputs"]
        self._condition = cache(lambda text: environment.compile_expression(text, undefined_to_none=False))

    def having(self, *steps: str) -> list[Numbers]:
        """The models for which these steps have a result. "rank.angles" also asks that the result has that key."""
        return [model for model in self.models if not any(self._lack(model, step) for step in steps)]

    def foundation(self, step: str) -> list[Numbers]:
        """Its result, as a list of one or none, for a `for` block."""
        return [result for result in [self.numbers["foundations"][self._known(step)]] if has_result(result)]

    def where(self, items: list[Numbers], condition: str, **values: Any) -> list[list[Numbers]]:
        """The items that meet a condition, as a list of one group or none. A number that is not finite meets none."""
        try:
            test = self._condition(condition)
        except TemplateSyntaxError as error:
            raise ValueError(f"the condition {condition!r} is not valid: {error.message}") from None

        def meets(item: Numbers) -> bool:
            try:
                return bool(test(**item, **values))
            except TypeError as error:
                if "NoneType" in str(error):  # a null, which stands for NaN
                    return False
                raise TypeError(f"in the condition {condition!r}, {error}") from None

        group = [item for item in items if meets(item)]
        return [group] if group else []

    def standard(self, step: str) -> bool:
        """Whether this step exists with the workflow's meaning. A user's own may bear the same name."""
        return step in self.steps and not self.steps[step].own

    def featured(self, name: str) -> bool:
        """Whether an input gets its section. When publishing, a default does only if one of the claims rests on it."""
        value = self.numbers["inputs"].get(name)
        if not value or not self.publish or value != self.default_inputs.get(name):
            return bool(value)
        readers = {step.name for step in self.steps.values() if name in step.inputs}
        return any(claim["step"] in readers for claim in self.numbers["claims"])

    def names(self, models: list[Numbers], every: str = "all") -> Node:
        own = [model["name"] for model in models]
        with_weights = [model["name"] for model in self.models if model["status"] == MEASURED]
        if len(own) > 4 and (len(own) == len(self.models) or own == with_weights):
            return filters.as_node(
                f"{every} {len(own)} models{'' if len(own) == len(self.models) else ' with weights'}"
            )
        return filters.listed(own)

    def _lack(self, model: Numbers, wanted: str) -> str | None:
        """Why the model has no such result."""
        step, _, key = wanted.partition(".")
        result = model[self._known(step)]
        return Outcome.read(result).reason or (f"its {step} has no {key}" if key and key not in result else None)

    def _known(self, step: str) -> str:
        if step not in self.steps:
            raise UserError(f"a template names the step {step!r}, which does not exist. {suggest(step, self.steps)}")
        return step
