"""From the config and the resolved models to jobs: measure, plot, collect, judge, report, publish."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from innerproduct.base.files import digest, file_sha256
from innerproduct.base.paths import ARCHITECTURES, PUBLISHED_CLAIMS, comparison_folder, layered, step_folder
from innerproduct.claims.reading import architecture_files
from innerproduct.config.settings import Settings
from innerproduct.config.steps import Step, find_file
from innerproduct.pipeline import keys
from innerproduct.pipeline.cache import usable_key
from innerproduct.pipeline.job import Job
from innerproduct.sources.model_config import architecture_digest, read_model_config
from innerproduct.sources.source import MEASURED, UNAVAILABLE, Source

# These come first: they find a prompt that is too long before any slow step has run.
FIRST_STEPS = ("tokenize", "checkpoint")
OVERHEAD_MB = 2000


def claims_files(config: Settings) -> list[Path]:
    published = sorted(PUBLISHED_CLAIMS.glob("*.yaml")) if config.published_claims else []
    return [*published, *config.own_claims]


class Planner:
    def __init__(self, config: Settings, steps: dict[str, Step], sources: list[Source], device: str) -> None:
        self.config = config
        self.steps = {name: steps[name] for name in [*FIRST_STEPS, *steps] if name in steps}
        self.sources = {source.name: source for source in sources}
        self.machine = {"device": device, "threads": config.threads}
        self.code = keys.Code()
        self.jobs: dict[str, Job] = {}
        # For each folder under results/, the entries whose tables and figures go there.
        self.layout: dict[str, list[str]] = defaultdict(list)

    def plan(self) -> list[Job]:
        """The last job is the one that publishes."""
        results = {name: self._measure_model(source) for name, source in self.sources.items()}
        foundations = {name: self._measure(step, None) for name, step in self.steps.items() if step.is_foundation}
        comparisons = [self._compare(a, b) for a, b in self.config.compare]
        for name, step in self.steps.items():
            entries = {model: of_model[name] for model, of_model in results.items() if name in of_model}
            if "plot_all" in step.plots and entries:
                self._plot(name, "plot_all", entries, f"across/{name}")
        numbers = self._judge(self._collect(results, foundations, comparisons))
        report = self._report(numbers)
        self._publish(numbers, report)
        self._queue_by_model()
        return list(self.jobs.values())

    def _add(self, rule: str, task: str, title: str, identity: Any, arguments: dict[str, Any], **more: Any) -> str:
        """Two models with the same weights get the same key, and so share one job."""
        job = Job(rule, usable_key(rule, digest(rule, identity)), task, title, arguments, **more)
        return self.jobs.setdefault(job.path, job).path

    def _on_model(self, source: Source, loaded: bool) -> dict[str, Any]:
        place = list(self.sources).index(source.name)
        memory = OVERHEAD_MB + (source.loaded_bytes * 3 // 2_000_000 if loaded else 0)
        return {"group": f"model{place}", "priority": 1000 - place, "memory_mb": memory}

    def _weights_identity(self, source: Source) -> list[Any]:
        return [source.identity, source.dtype, source.trust_remote_code, self.machine]

    def _measure_model(self, source: Source) -> dict[str, str]:
        return {
            name: self._measure(step, source)
            for name, step in self.steps.items()
            if not step.is_foundation
            and source.status != UNAVAILABLE
            and (source.status == MEASURED or not step.needs_weights)
        }

    def _measure(self, step: Step, source: Source | None) -> str:
        inputs = {name: self.config.inputs[name] for name in step.inputs if name in self.config.inputs}
        code = self.code.digest(step.file, "pipeline/measuring.py", *(["pipeline/supplies.py"] if source else []))
        identity: list[Any] = [code, inputs, keys.versions(keys.MEASURING_LIBRARIES)]
        arguments: dict[str, Any] = {"step": step.name, "inputs": inputs}
        if source is None:
            entry = self._add(step.name, "foundation", step.name, identity, arguments)
        else:
            wanted = [name for name in ("model", "architecture") if name in step.parameters]
            wanted = [name for name in wanted if name != "model" or source.status == MEASURED]
            identity += [source.architecture, source.identity if source.trust_remote_code else None]
            identity += self._weights_identity(source) if "model" in wanted else []
            arguments |= {"source": source, "wanted": wanted, "memory": self.config.memory, **self.machine}
            placing = self._on_model(source, "model" in wanted)
            entry = self._add(step.name, "measure", f"{source.name}: {step.name}", identity, arguments, **placing)
        folder = step_folder(step.name, source.name if source else None)
        self.layout[folder].append(entry)
        if "plot" in step.plots:
            self._plot(step.name, "plot", entry, folder)
        return entry

    def _plot(self, name: str, function: str, entries: str | dict[str, str], folder: str) -> None:
        code = self.code.digest(find_file(f"plots/{name}.py") or "", "pipeline/drawing.py")
        ordered = entries if isinstance(entries, str) else list(entries.items())
        identity = [code, function, ordered, keys.versions(keys.PLOTTING_LIBRARIES)]
        needs = [entries] if isinstance(entries, str) else list(dict.fromkeys(entries.values()))
        arguments = {"name": name, "function": function, "entries": entries}
        self.layout[folder].append(self._add("plot", "plot", f"plot {folder}", identity, arguments, needs=needs))

    def _compare(self, first: str, second: str) -> tuple[str, str, str | None]:
        a, b = self.sources[first], self.sources[second]
        if UNAVAILABLE in (a.status, b.status):
            return first, second, None
        code = self.code.digest("diff/comparison.py")
        identity = [code, [(one.status, one.architecture, self._weights_identity(one)) for one in (a, b)]]
        text = self.config.compare_text and self.config.compare_text.read_text("utf-8-sig")
        request = {"prompt": self.config.inputs["prompt"], "text": text, "costs": self.config.compare_costs}
        arguments = {
            "a": a,
            "b": b,
            "request": request | {"device": self.machine["device"], "memory": self.config.memory},
        }
        entry = self._add("compare", "compare", f"compare {first} with {second}", [identity, request], arguments)
        folder = comparison_folder(first, second)
        self.layout[folder].append(entry)
        self._plot("compare", "plot", entry, folder)
        return first, second, entry

    def _collect(self, results: dict[str, dict[str, str]], foundations: dict[str, str], comparisons: list[Any]) -> str:
        described = ("name", "status", "repo", "revision", "commit", "dtype", "architecture", "series", "reason")
        arguments = {
            "sources": [{key: getattr(source, key) for key in described} for source in self.sources.values()],
            "steps": [name for name, step in self.steps.items() if not step.is_foundation],
            "results": results,
            "foundations": foundations,
            "comparisons": comparisons,
            "inputs": self.config.inputs,
            "provenance": {**self.machine, "versions": keys.versions(("innerproduct", *keys.MEASURING_LIBRARIES))},
        }
        needs = [entry for of_model in results.values() for entry in of_model.values()]
        needs += [*foundations.values(), *(entry for _, _, entry in comparisons if entry)]
        identity = [self.code.digest("results/collecting.py"), arguments]
        entry = self._add("collect", "collect", "collect", identity, arguments, needs=list(dict.fromkeys(needs)))
        if any(source.series for source in self.sources.values()):
            self._plot("revisions", "plot", entry, "across/revisions")
        return entry

    def _judge(self, collected: str) -> str:
        files = claims_files(self.config)
        reads = {name: step.inputs for name, step in self.steps.items()}
        arguments = {"collected": collected, "reads": reads, "export": self.config.export}
        code = self.code.digest("claims/ledger.py")
        identity = [code, arguments, [(file.stem, file_sha256(file)) for file in files], self._claimed_architectures()]
        arguments = {**arguments, "files": [str(file) for file in files]}  # where they lie is no part of the key
        entry = self._add("claims", "claims", "judge the claims", identity, arguments, needs=[collected])
        self.layout["."].append(entry)
        return entry

    def _claimed_architectures(self) -> list[str]:
        own = architecture_files(self.config.own_claims)
        return [keys.folder_digest(ARCHITECTURES), *(architecture_digest(read_model_config(file)) for file in own)]

    def _report(self, numbers: str) -> str:
        settings = self.config.report
        fonts = keys.folder_digest(Path(settings["fonts"]).expanduser()) if "fonts" in settings else None
        arguments = {"numbers": numbers, "layout": dict(self.layout), "settings": settings}
        identity = [
            self.code.digest("report/building.py", *(step.file for step in self.steps.values())),
            [keys.folder_digest(folder) for folder in layered("templates")],
            [arguments, fonts, keys.versions(keys.REPORTING_LIBRARIES)],
        ]
        return self._add("report", "report", "write the report", identity, arguments, needs=self._laid_out())

    def _publish(self, numbers: str, report: str) -> None:
        layout = {**self.layout, ".": [*self.layout["."], report]}
        arguments = {"numbers": numbers, "layout": layout, "settings": self.config.resolved}
        identity = [self.code.digest("pipeline/publishing.py"), arguments]
        self._add("publish", "publish", "publish to results/", identity, arguments, needs=list(self.jobs))

    def _laid_out(self) -> list[str]:
        return list(dict.fromkeys(entry for entries in self.layout.values() for entry in entries))

    def _queue_by_model(self) -> None:
        """A model's waiting jobs follow one another, so that it loads once, and is one job on a cluster."""
        last: dict[str, str] = {}
        for job in self.jobs.values():
            if job.group and not Path(job.path).exists():
                job.after, last[job.group] = last.get(job.group), job.path
