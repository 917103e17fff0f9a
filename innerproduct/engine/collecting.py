"""Gather every stored result into the shape of numbers.json."""

from innerproduct.compare.moved import moved_numbers
from innerproduct.files import read_json
from innerproduct.numbers import FORMAT, Numbers
from innerproduct.sources.source import MEASURED, UNAVAILABLE


def collect(
    sources: list[Numbers],
    steps: list[str],
    results: dict[str, dict[str, str]],
    foundations: dict[str, str],
    comparisons: list[tuple[str, str, str | None]],
    inputs: Numbers,
    provenance: Numbers,
) -> Numbers:
    models = {source["name"]: _model(source, steps, results[source["name"]]) for source in sources}
    numbers = {
        "format": FORMAT,
        "inputs": inputs,
        "models": models,
        "identical_weights": _identical_weights(models),
        "foundations": {step: _result(entry) for step, entry in foundations.items()},
        "comparisons": [_comparison(a, b, entry, models) for a, b, entry in comparisons],
        "provenance": provenance,
    }
    return {"numbers": numbers}


def _result(entry: str) -> Numbers:
    stored = read_json(entry)
    return stored.get("numbers", stored)


def _model(source: Numbers, steps: list[str], entries: dict[str, str]) -> Numbers:
    status = source["status"]
    absent = {"skipped": "the model could not be fetched" if status == UNAVAILABLE else "it needs the model's weights"}
    measured = {step: _result(entries[step]) if step in entries else absent for step in steps}
    about = {key: value for key, value in source.items() if key not in ("name", "status")}
    about["dtype"] = measured.get("checkpoint", {}).get("dtype", source["dtype"]) if status == MEASURED else None
    return {"status": status, "source": about, **measured}


def _identical_weights(models: dict[str, Numbers]) -> list[list[str]]:
    groups: dict[tuple[str, ...], list[str]] = {}
    for name, model in models.items():
        if hashes := model.get("checkpoint", {}).get("weight_hashes"):
            groups.setdefault(tuple(sorted(hashes.values())), []).append(name)
    return [names for names in groups.values() if len(names) > 1]


def _comparison(a: str, b: str, entry: str | None, models: dict[str, Numbers]) -> Numbers:
    result = _result(entry) if entry else {"skipped": "one of the two models could not be fetched"}
    moved = moved_numbers(models[a], models[b])
    return {"a": a, "b": b, "tensors": [], "first_divergence": None, **result, **moved}
