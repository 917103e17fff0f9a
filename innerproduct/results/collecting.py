"""Gather every stored result into the shape of numbers.json."""

from collections.abc import Callable

from innerproduct.results.comparison import listed
from innerproduct.results.numbers import FORMAT, Numbers
from innerproduct.results.outcome import Outcome
from innerproduct.sources.source import MEASURED, UNAVAILABLE

NOT_FETCHED = Outcome(skipped="one of the two models could not be fetched")


def collect(
    load: Callable[[str], Outcome],
    sources: list[Numbers],
    steps: list[str],
    results: dict[str, dict[str, str]],
    foundations: dict[str, str],
    comparisons: list[tuple[str, str, str | None]],
    inputs: Numbers,
    provenance: Numbers,
) -> Numbers:
    models = {
        source["name"]: _model(source, steps, {step: load(path) for step, path in results[source["name"]].items()})
        for source in sources
    }
    return {
        "format": FORMAT,
        "inputs": inputs,
        "models": models,
        "identical_weights": _identical_weights(models),
        "foundations": {step: load(entry).stored() for step, entry in foundations.items()},
        "comparisons": [listed(a, b, load(entry) if entry else NOT_FETCHED, models) for a, b, entry in comparisons],
        "provenance": provenance,
    }


def _model(source: Numbers, steps: list[str], outcomes: dict[str, Outcome]) -> Numbers:
    status = source["status"]
    absent = Outcome(
        skipped="the model could not be fetched" if status == UNAVAILABLE else "it needs the model's weights"
    )
    measured = {step: outcomes.get(step, absent).stored() for step in steps}
    about = {key: value for key, value in source.items() if key not in ("name", "status")}
    about["dtype"] = measured.get("checkpoint", {}).get("dtype", source["dtype"]) if status == MEASURED else None
    return {"status": status, "source": about, **measured}


def _identical_weights(models: dict[str, Numbers]) -> list[list[str]]:
    groups: dict[tuple[str, ...], list[str]] = {}
    for name, model in models.items():
        if hashes := model.get("checkpoint", {}).get("weight_hashes"):
            groups.setdefault(tuple(sorted(hashes.values())), []).append(name)
    return [names for names in groups.values() if len(names) > 1]
