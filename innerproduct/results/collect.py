"""Gather every stored result into the shape of numbers.json."""

from collections.abc import Callable
from dataclasses import dataclass, field

from innerproduct.config.fields import Inputs
from innerproduct.results.comparison import listed
from innerproduct.results.numbers import FORMAT
from innerproduct.results.outcome import Outcome
from innerproduct.results.series import Series, summarise
from innerproduct.results.stored import (
    Measurements,
    ModelResults,
    ModelSource,
    Provenance,
    StepResult,
    steps_of,
    with_steps,
)
from innerproduct.sources.shapes import shape_settings
from innerproduct.sources.source import MEASURED, Source

NOT_FETCHED = Outcome(skipped="one of the two models could not be fetched")
# The path of a result's cache entry, or why no job was planned for it.
Planned = str | Outcome


@dataclass
class Contents:
    """What goes into numbers.json."""

    sources: dict[str, ModelResults]  # as yet with no step's result
    inputs: Inputs
    provenance: Provenance
    models: dict[str, dict[str, Planned]] = field(default_factory=dict)  # by model, then by step
    foundations: dict[str, str] = field(default_factory=dict)
    comparisons: list[tuple[str, str, str | None]] = field(default_factory=list)
    series: list[Series] = field(default_factory=list)

    @classmethod
    def of(cls, sources: list[Source], inputs: Inputs, provenance: Provenance) -> "Contents":
        return cls({source.name: _described(source) for source in sources}, inputs, provenance)

    @property
    def results(self) -> dict[str, dict[str, str]]:
        """Of `models`, those that have an entry."""
        return {
            model: {step: entry for step, entry in planned.items() if isinstance(entry, str)}
            for model, planned in self.models.items()
        }

    def entries(self) -> list[str]:
        paths = [path for group in (*self.results.values(), self.foundations) for path in group.values()]
        paths += [each.matrices for series in self.series for each in series.revisions if each.matrices]
        return list(dict.fromkeys([*paths, *(path for _, _, path in self.comparisons if path)]))

    def collect(self, load: Callable[[str], Outcome]) -> Measurements:
        def outcome(planned: Planned) -> Outcome:
            return load(planned) if isinstance(planned, str) else planned

        models = {
            name: _measured(model, {step: outcome(each).stored() for step, each in self.models[name].items()})
            for name, model in self.sources.items()
        }
        series = {
            run.name: summarise(
                run, models, {each.model: load(each.matrices) for each in run.revisions if each.matrices}
            )
            for run in self.series
        }
        numbers: Measurements = {
            "format": FORMAT,
            "inputs": self.inputs,
            "models": models,
            "identical_weights": _identical_weights(models),
            "foundations": {step: load(path).stored() for step, path in self.foundations.items()},
            "comparisons": [listed(a, b, outcome(each or NOT_FETCHED), models) for a, b, each in self.comparisons],
            "provenance": self.provenance,
        }
        return {**numbers, "series": series} if series else numbers


def _described(source: Source) -> ModelResults:
    about = ModelSource(
        repo=source.repo,
        revision=source.revision,
        commit=source.commit,
        dtype=source.dtype if source.status == MEASURED else None,
        architecture=source.architecture,
        series=source.series,
        reason=source.reason,
        subfolder=source.subfolder or None,
        file=source.file,
        not_run=source.runtime.not_run or None,
        shapes=shape_settings(source.settings) if source.settings else None,
    )
    return {"status": source.status, "source": about}


def _measured(model: ModelResults, results: dict[str, StepResult]) -> ModelResults:
    """Only loading tells which dtype `auto` stands for."""
    source = model["source"]
    dtype = source["dtype"] and results.get("checkpoint", {}).get("dtype", source["dtype"])
    return with_steps({**model, "source": {**source, "dtype": dtype}}, results)


def _identical_weights(models: dict[str, ModelResults]) -> list[list[str]]:
    groups: dict[tuple[str, ...], list[str]] = {}
    for name, model in models.items():
        if hashes := steps_of(model).get("checkpoint", {}).get("weight_hashes"):
            groups.setdefault(tuple(sorted(hashes.values())), []).append(name)
    return [names for names in groups.values() if len(names) > 1]
