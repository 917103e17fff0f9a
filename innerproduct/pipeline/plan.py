"""From the settings and the resolved models to jobs and their keys: fetch, measure, plot, collect, judge, report."""

import ast
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from innerproduct.base.files import digest, files_under, read_text
from innerproduct.base.hashes import Stamp
from innerproduct.base.paths import ARCHITECTURES, PUBLISHED_CLAIMS, ROOT, comparison_folder, layered, step_folder
from innerproduct.config.schema import load_schema
from innerproduct.config.settings import Settings
from innerproduct.config.steps import PACKAGE as STEPS
from innerproduct.config.steps import Step, find_file, parse
from innerproduct.pipeline import keys
from innerproduct.pipeline.cache import entry_path, next_key, usable_key
from innerproduct.pipeline.jobs import Job, Machine, PlotJob
from innerproduct.pipeline.keys import Files, Read
from innerproduct.results.collect import Contents
from innerproduct.sources import fit
from innerproduct.sources.source import MEASURED, UNAVAILABLE, Source

# These come first: they find a prompt that is too long before any slow step has run.
FIRST_STEPS = ("tokenize", "checkpoint")
WARMING = "innerproduct.pipeline.preload"
TORCH_MB = 500


@dataclass
class Plan:
    sources: dict[str, Source]
    machine: Machine
    contents: Contents
    claims_files: list[Path]
    compare_text: str | None
    input_files: dict[str, Path] = field(default_factory=dict)  # by the name that an input gives
    jobs: dict[str, Job] = field(default_factory=dict)  # by key
    # For each folder under results/, the entries whose tables and figures go there.
    layout: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    numbers: str = ""  # the entry that becomes numbers.json
    report: str = ""
    key: str = ""  # of all that is published

    def pending(self) -> list[Job]:
        return [job for job in self.jobs.values() if not Path(job.path).exists()]

    def stamps(self) -> dict[str, Stamp]:
        return {path: stamp for job in self.jobs.values() for path, stamp in job.stamps.items()}


def inputs_of(step: Step, settings: Settings) -> dict[str, Any]:
    return {name: settings.inputs[name] for name in step.inputs if name in settings.inputs}


def top_functions(relative: str) -> set[str]:
    file = find_file(relative)
    return {node.name for node in parse(file).body if isinstance(node, ast.FunctionDef)} if file else set()


def fetch_rule(steps: dict[str, Step]) -> str:
    return "fetch-weights" if "fetch" in steps else "fetch"


class Planner:
    def __init__(
        self, settings: Settings, steps: dict[str, Step], sources: list[Source], machine: Machine, files: Files
    ) -> None:
        self.settings, self.files = settings, files
        self.steps = {name: steps[name] for name in [*FIRST_STEPS, *steps] if name in steps}
        self.computed_on = {"device": machine.device, "threads": machine.threads}
        provenance = {**self.computed_on, "versions": keys.versions(("innerproduct", *keys.MEASURING_LIBRARIES))}
        on_models = [name for name, step in self.steps.items() if not step.is_foundation]
        published = sorted(PUBLISHED_CLAIMS.glob("*.yaml")) if settings.published_claims else []
        self.plan = Plan(
            {source.name: source for source in sources},
            machine,
            Contents.of(sources, on_models, settings.inputs, provenance),
            [*published, *settings.own_claims],
            read_text(settings.compare_text, "compare_text") if settings.compare_text else None,
        )
        self._fetched = {source.name: self._fetch(source) for source in sources}
        self._megabytes = {source.name: fit.worker_bytes(source, machine.memory) // 10**6 for source in sources}
        self._inputs = {name: self._read_inputs(step) for name, step in self.steps.items()}

    def make(self, architectures: list[Path]) -> Plan:
        """`architectures` are those that the user's own claims name."""
        plan, contents = self.plan, self.plan.contents
        contents.results = {name: self._measure_model(source) for name, source in plan.sources.items()}
        contents.foundations = {name: self._foundation(one) for name, one in self.steps.items() if one.is_foundation}
        contents.comparisons = [(a, b, self._compare(a, b)) for a, b in self.settings.compare]
        for name, step in self.steps.items():
            entries = {model: of_model[name] for model, of_model in contents.results.items() if name in of_model}
            if "plot_all" in step.plots and entries:
                self._plot(name, f"across/{name}", [*entries.values()], "plot_all", [*entries])
        pairs = {(a, b): entry for a, b, entry in contents.comparisons if entry}
        if len(pairs) > 1 and "plot_pairs" in top_functions("plots/compare.py"):
            self._plot("compare", "across/compare", [*pairs.values()], "plot_pairs", [*pairs])
        plan.numbers = self._judge(self._collect(), architectures)
        plan.report = self._report()
        plan.key = digest(plan.report, self.settings.resolved)
        return plan

    def _add(self, rule: str, title: str, identity: Any, *read: Read, **more: Any) -> Job:
        """Two models with the same weights get the same key, and so share one job."""
        key = usable_key(rule, digest(rule, identity, [one.digest for one in read]))
        stamps = {path: stamp for one in read for path, stamp in one.stamps.items()}
        kind = PlotJob if rule == "plot" else Job
        job = self.plan.jobs.setdefault(key, kind(rule=rule, key=key, title=title, stamps=stamps, **more))
        job.models += [name for name in more.get("models", []) if name not in job.models]
        return job

    def _fetch(self, source: Source) -> list[str]:
        if source.status != MEASURED or not source.pins:
            return []
        rule = fetch_rule(self.steps)
        key = usable_key(rule, digest(rule, source.identity))
        while source.lacks_files and key not in self.plan.jobs and Path(entry_path(rule, key)).exists():
            key = next_key(key)  # the weights were fetched once, and have been deleted since
        job = Job(rule=rule, key=key, title=f"fetch {source.name}", stamps={}, models=[source.name], priority=2000)
        return [self.plan.jobs.setdefault(key, job).path]

    def _read_inputs(self, step: Step) -> Read:
        """The inputs that a step reads, and any file that they name. No shipped step opens a standard input."""
        standard = load_schema("inputs")["properties"] if step.file.is_relative_to(ROOT / "steps") else {}
        inputs = inputs_of(step, self.settings)
        named = keys.named_files([value for name, value in inputs.items() if name not in standard])
        self.plan.input_files |= named
        read = self.files.data(named)
        return Read(digest(inputs, read.digest, keys.versions(keys.MEASURING_LIBRARIES)), read.stamps)

    def _weights(self, source: Source) -> Read:
        identity = [source.identity, source.dtype, source.trust_remote_code, source.fault, source.notes]
        return Read(digest(identity, self.computed_on), source.stamps)

    def _with_torch(self, sources: list[Source], loads: bool) -> dict[str, Any]:
        loads = loads and all(source.status == MEASURED for source in sources)
        memory = max(self._megabytes[one.name] if loads else TORCH_MB for one in sources)
        families = ["transformers.models.{0}.modeling_{0}".format(one.settings.get("model_type")) for one in sources]
        return {
            "models": [source.name for source in sources],
            "needs": [path for source in sources if loads for path in self._fetched[source.name]],
            "preload": [WARMING, *families],
            "may_fail": True,
            "loads": loads,
            "memory_mb": memory,
        }

    def _measure_model(self, source: Source) -> dict[str, str]:
        entries, place = {}, list(self.plan.sources).index(source.name)
        for name, step in self.steps.items():
            if step.is_foundation or source.status == UNAVAILABLE or (step.needs_weights and source.status != MEASURED):
                continue
            placing = self._with_torch([source], loads="model" in step.parameters)
            read = [self.files.code(f"{STEPS}.{name}", "innerproduct.pipeline.step_args"), self._inputs[name]]
            read += [self._weights(source)] if placing["loads"] or source.trust_remote_code else []
            placing |= {"worker": f"model{place}", "priority": 1000 - place}
            job = self._add(name, f"{source.name}: {name}", source.architecture, *read, **placing)
            entries[name] = self._lay_out(job, step_folder(name, source.name), "plot" in step.plots)
        return entries

    def _foundation(self, step: Step) -> str:
        code = self.files.code(f"{STEPS}.{step.name}", "innerproduct.pipeline.tasks")
        placing: dict[str, Any] = {"preload": ["innerproduct.base.tables"]}
        if "torch" in code.libraries:
            placing = {"preload": ["torch"], "worker": "foundations", "memory_mb": TORCH_MB}
        job = self._add(step.name, step.name, None, code, self._inputs[step.name], may_fail=True, **placing)
        return self._lay_out(job, step_folder(step.name, None), "plot" in step.plots)

    def _compare(self, a: str, b: str) -> str | None:
        pair = [self.plan.sources[a], self.plan.sources[b]]
        if any(source.status == UNAVAILABLE for source in pair):
            return None
        asked = [self.settings.inputs["prompt"], self.plan.compare_text, self.settings.compare_costs]
        identity = [asked, [(one.status, one.architecture) for one in pair], keys.versions(keys.MEASURING_LIBRARIES)]
        read = [self.files.code("innerproduct.pipeline.compare"), *map(self._weights, pair)]
        # It takes longest, so it starts first.
        placing = self._with_torch(pair, loads=True) | {"worker": f"compare{len(self.plan.jobs)}", "priority": 1001}
        job = self._add("compare", f"compare {a} with {b}", identity, *read, **placing)
        return self._lay_out(job, comparison_folder(a, b), plotted=True)

    def _lay_out(self, job: Job, folder: str, plotted: bool) -> str:
        self.plan.layout[folder].append(job.path)
        if plotted:
            self._plot(job.rule, folder, [job.path], models=list(job.models))
        return job.path

    def _plot(
        self, name: str, folder: str, needs: list[str], function: str = "plot", across: Any = None, **more: Any
    ) -> None:
        code = self.files.code(f"{STEPS}.plots.{name}", "innerproduct.pipeline.draw")
        more |= {"name": name, "function": function, "needs": needs, "across": across}
        more["preload"] = ["innerproduct.pipeline.images"]
        job = self._add("plot", f"plot {folder}", [name, function, needs, across], code, may_fail=True, **more)
        self.plan.layout[folder].append(job.path)

    def _collect(self) -> str:
        contents, code = self.plan.contents, self.files.code("innerproduct.results.collect")
        # As text, because the order of the models and the inputs is kept in numbers.json.
        entry = self._add("collect", "collect", repr(contents), code, needs=contents.entries(), priority=1).path
        if any(source.series for source in self.plan.sources.values()):
            self._plot("revisions", "across/revisions", [entry])
        return entry

    def _judge(self, collected: str, architectures: list[Path]) -> str:
        claims = {
            f"{place}/{'shipped' if file.is_relative_to(PUBLISHED_CLAIMS) else 'own'}/{file.name}": file.absolute()
            for place, file in enumerate(self.plan.claims_files)
        }
        named = {str(place): file.absolute() for place, file in enumerate(architectures)}
        read = self.files.data(claims | named | files_under(ARCHITECTURES))
        identity = [
            collected,
            {name: (step.parameters, step.own) for name, step in self.steps.items()},
            repr(self.settings.export),
        ]
        code = self.files.code("innerproduct.claims.judge")
        more = {
            "needs": [collected],
            "preload": ["innerproduct.claims.judge", "innerproduct.base.tables"],
            "priority": 1,
        }
        return self._lay_out(self._add("claims", "judge the claims", identity, code, read, **more), ".", plotted=False)

    def _report(self) -> str:
        settings = self.settings.report
        folders = [
            *layered("templates")[::-1],
            *([Path(settings["fonts"]).expanduser()] if "fonts" in settings else []),
        ]
        read = [self.files.data(files_under(folder.absolute())) for folder in folders]
        read.append(self.files.data({name: step.file for name, step in self.steps.items()}))
        read.append(self.files.code("innerproduct.report.build"))
        identity = [self.plan.layout, settings, keys.versions(("markdown-it-py", "matplotlib"))]
        needs = list(dict.fromkeys(entry for entries in self.plan.layout.values() for entry in entries))
        more = {"needs": needs, "preload": ["innerproduct.report.preload"]}
        return self._add("report", "write the report", identity, *read, **more).path
