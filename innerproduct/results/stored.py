"""numbers.json, as types. docs/outputs.md explains its keys."""

from typing import Any, NotRequired, TypedDict, cast

from innerproduct.config.fields import Inputs
from innerproduct.results.stored_comparison import ListedComparison
from innerproduct.results.stored_series import SeriesSummary

REPRODUCED, DIFFERS, NOT_RUN = "reproduced", "differs", "not run"  # a claim's verdicts
StepResult = dict[str, Any]  # each step has keys of its own. With no result, it has "skipped" or "failed" alone
Published = str | list[Any]  # as it was printed, or a list of such values


class ModelSource(TypedDict):
    repo: str | None
    revision: str | None
    commit: str | None
    dtype: str | None
    architecture: str
    series: str | None
    reason: str | None
    # The first release stored none of the rest.
    subfolder: NotRequired[str | None]
    file: NotRequired[str | None]
    not_run: NotRequired[list[str] | None]
    shapes: NotRequired[dict[str, Any] | None]  # the settings of config.json that give sizes


class ModelResults(TypedDict):
    """Beside these two stands each step's result, under the step's name. `steps_of` and `result_of` give those."""

    status: str
    source: ModelSource


class Provenance(TypedDict):
    device: str
    threads: int
    versions: dict[str, str | None]


class Judgement(TypedDict):
    """Also a row of claims.csv."""

    id: str
    model: str | None
    published: Published
    measured: Any
    verdict: str
    reason: str | None
    source: str
    own: bool
    where: str | None
    number: str
    allowance: str | None
    because: str | None
    shown: str | None
    step: str | None
    kind: str
    caveat: NotRequired[str]


class Measurements(TypedDict):
    """All that is known before the claims are judged."""

    format: int
    inputs: Inputs
    models: dict[str, ModelResults]
    identical_weights: list[list[str]]
    foundations: dict[str, StepResult]
    comparisons: list[ListedComparison]
    series: NotRequired[dict[str, SeriesSummary]]
    provenance: Provenance


class Numbers(Measurements):
    tally: dict[str, int]
    claims: list[Judgement]


def steps_of(model: ModelResults) -> dict[str, StepResult]:
    return {step: result for step, result in model.items() if step != "source" and isinstance(result, dict)}


def result_of(model: ModelResults, step: str) -> StepResult:
    return cast(dict[str, StepResult], model)[step]


def with_steps(model: ModelResults, results: dict[str, StepResult]) -> ModelResults:
    """These results added to the model's, or in their place."""
    return cast(ModelResults, {**model, **results})
