"""Gather every stored result into the shape of numbers.json."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field

from innerproduct.results.comparison import listed
from innerproduct.results.numbers import FORMAT, Numbers
from innerproduct.results.outcome import Outcome
from innerproduct.results.series import Series, summarise
from innerproduct.sources.shapes import shape_settings
from innerproduct.sources.source import MEASURED, Source

NOT_FETCHED = Outcome(skipped="one of the two models could not be fetched")
DESCRIBED = ("name", "status", "repo", "revision", "commit", "dtype", "architecture", "series", "reason")
# The path of a result's cache entry, or why no job was planned for it.
Planned = str | Outcome


@dataclass(frozen=True)
class Provenance:
    device: str
    threads: int
    versions: dict[str, str | None]


@dataclass
class Contents:
    """What goes into numbers.json."""

    sources: list[Numbers]
    inputs: Numbers
    provenance: Provenance
    models: dict[str, dict[str, Planned]] = field(default_factory=dict)  # by model, then by step
    foundations: dict[str, str] = field(default_factory=dict)
    comparisons: list[tuple[str, str, str | None]] = field(default_factory=list)
    series: list[Series] = field(default_factory=list)

    @classmethod
    def of(cls, sources: list[Source], inputs: Numbers, provenance: Provenance) -> "Contents":
        return cls(list(map(_described, sources)), inputs, provenance)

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

    def collect(self, load: Callable[[str], Outcome]) -> Numbers:
        def outcome(planned: Planned) -> Outcome:
            return load(planned) if isinstance(planned, str) else planned

        models = {}
        for source in self.sources:
            planned = self.models[source["name"]]
            models[source["name"]] = _model(source, {step: outcome(each).stored() for step, each in planned.items()})
        series = {
            run.name: summarise(
                run, models, {each.model: load(each.matrices) for each in run.revisions if each.matrices}
            )
            for run in self.series
        }
        return {
            "format": FORMAT,
            "inputs": self.inputs,
            "models": models,
            "identical_weights": _identical_weights(models),
            "foundations": {step: load(path).stored() for step, path in self.foundations.items()},
            "comparisons": [listed(a, b, outcome(each or NOT_FETCHED), models) for a, b, each in self.comparisons],
            **({"series": series} if series else {}),
            "provenance": asdict(self.provenance),
        }


def _described(source: Source) -> Numbers:
    further = {
        "subfolder": source.subfolder,
        "file": source.file,
        "not_run": source.runtime.not_run,
        "shapes": source.settings and shape_settings(source.settings),
    }
    return {key: getattr(source, key) for key in DESCRIBED} | {key: value or None for key, value in further.items()}


def _model(source: Numbers, measured: dict[str, Numbers]) -> Numbers:
    status = source["status"]
    about = {key: value for key, value in source.items() if key not in ("name", "status")}
    about["dtype"] = measured.get("checkpoint", {}).get("dtype", source["dtype"]) if status == MEASURED else None
    return {"status": status, "source": about, **measured}


def _identical_weights(models: dict[str, Numbers]) -> list[list[str]]:
    groups: dict[tuple[str, ...], list[str]] = {}
    for name, model in models.items():
        if hashes := model.get("checkpoint", {}).get("weight_hashes"):
            groups.setdefault(tuple(sorted(hashes.values())), []).append(name)
    return [names for names in groups.values() if len(names) > 1]
