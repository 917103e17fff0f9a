"""Gather every stored result into the shape of numbers.json."""

from collections.abc import Callable
from dataclasses import dataclass, field

from innerproduct.results.comparison import listed
from innerproduct.results.numbers import FORMAT, Numbers
from innerproduct.results.outcome import Outcome
from innerproduct.sources.shapes import shape_settings
from innerproduct.sources.source import MEASURED, UNAVAILABLE, Source

NOT_FETCHED = Outcome(skipped="one of the two models could not be fetched")
DESCRIBED = ("name", "status", "repo", "revision", "commit", "dtype", "architecture", "series", "reason")


@dataclass
class Contents:
    """What goes into numbers.json. Each result is given by the path of its cache entry."""

    sources: list[Numbers]
    steps: list[str]
    inputs: Numbers
    provenance: Numbers
    results: dict[str, dict[str, str]] = field(default_factory=dict)
    foundations: dict[str, str] = field(default_factory=dict)
    comparisons: list[tuple[str, str, str | None]] = field(default_factory=list)

    @classmethod
    def of(cls, sources: list[Source], steps: list[str], inputs: Numbers, provenance: Numbers) -> "Contents":
        return cls(list(map(_described, sources)), steps, inputs, provenance)

    def entries(self) -> list[str]:
        paths = [path for group in (*self.results.values(), self.foundations) for path in group.values()]
        return list(dict.fromkeys([*paths, *(path for _, _, path in self.comparisons if path)]))

    def collect(self, load: Callable[[str], Outcome]) -> Numbers:
        outcomes = {name: {step: load(path) for step, path in paths.items()} for name, paths in self.results.items()}
        models = {source["name"]: _model(source, self.steps, outcomes[source["name"]]) for source in self.sources}
        return {
            "format": FORMAT,
            "inputs": self.inputs,
            "models": models,
            "identical_weights": _identical_weights(models),
            "foundations": {step: load(path).stored() for step, path in self.foundations.items()},
            "comparisons": [listed(a, b, load(one) if one else NOT_FETCHED, models) for a, b, one in self.comparisons],
            "provenance": self.provenance,
        }


def _described(source: Source) -> Numbers:
    file = source.files[0] if source.gguf and source.files else None
    further = {
        "subfolder": source.subfolder,
        "file": file,
        "shapes": source.settings and shape_settings(source.settings),
    }
    return {key: getattr(source, key) for key in DESCRIBED} | {key: value or None for key, value in further.items()}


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
