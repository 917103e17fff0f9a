"""From the settings and the resolved models to jobs and their keys: fetch, measure, plot, collect, judge, report."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from innerproduct.base.files import digest, files_under, read_text
from innerproduct.base.paths import ARCHITECTURES, PUBLISHED_CLAIMS, comparison_folder, layered, step_folder
from innerproduct.config.settings import Settings
from innerproduct.config.steps import PACKAGE as STEPS
from innerproduct.config.steps import RUN_INPUTS, Step, choose_steps, functions_in
from innerproduct.pipeline import keys
from innerproduct.pipeline.cache import entry_path, next_key, usable_key
from innerproduct.pipeline.jobs import Job, Machine, Plot
from innerproduct.pipeline.keys import Files, Read
from innerproduct.pipeline.plan import Plan
from innerproduct.pipeline.series import find_series, tracked_numbers
from innerproduct.results.collect import Contents
from innerproduct.results.outcome import NOT_LISTED, Outcome
from innerproduct.results.series import Series
from innerproduct.results.stored import Provenance
from innerproduct.sources import fit
from innerproduct.sources.source import MEASURED, UNAVAILABLE, Source

PRELOAD, STEP_ARGS = "innerproduct.pipeline.preload", "innerproduct.pipeline.step_args"
FIGURES, TASKS = "innerproduct.report.figures", "innerproduct.pipeline.tasks"
MATRICES = "series-matrices"  # which no step can be called
TORCH_MB = 500
PLOTTED_REVISIONS = 8  # in a longer series, only those that the report follows get their steps' plots
# Whether a step is planned at all, for a model or, with None, for none. The step "compare" stands for the comparisons.
Wanted = Callable[[str, str | None], bool]


def fetch_rule(steps: dict[str, Step]) -> str:
    return "fetch-weights" if "fetch" in steps else "fetch"


class Planner:
    def __init__(
        self,
        settings: Settings,
        steps: dict[str, Step],
        sources: list[Source],
        machine: Machine,
        files: Files,
        wanted: Wanted | None = None,
    ) -> None:
        self.settings, self.steps, self.files = settings, steps, files
        self._wanted = wanted or (lambda step, model: True)
        versions = keys.versions(("innerproduct", *keys.MEASURING_LIBRARIES))
        provenance = Provenance(device=machine.device, threads=machine.threads, versions=versions)
        self.plan = Plan(
            {source.name: source for source in sources},
            machine,
            Contents.of(sources, settings.inputs, provenance),
            sorted(PUBLISHED_CLAIMS.glob("*.yaml")) if settings.published_claims else [],
            read_text(settings.compare_text, "compare_text") if settings.compare_text else None,
        )
        self._entries = {entry.name: entry for entry in settings.models}
        self._megabytes = {source.name: fit.worker_bytes(source, machine.memory) // 10**6 for source in sources}
        self._inputs = {name: self._read_inputs(step) for name, step in steps.items()}
        self._series = find_series(sources, tracked_numbers(settings)) if self._wanted("series", None) else []
        self._unfollowed, self._unplotted = set[str](), set[str]()
        for series in self._series:
            present = [each.model for each in series.revisions if self.plan.sources[each.model].status != UNAVAILABLE]
            earlier = set(present[:-1]) - {name for pair in settings.compare for name in pair}
            self._unfollowed |= earlier
            self._unplotted |= earlier if len(present) > PLOTTED_REVISIONS else set()
        self._fetched: dict[str, list[str]] = {}
        # The user may have meant something else by these than the shipped steps do.
        shared = {name for step in steps.values() if step.own for name in step.inputs}
        self._shared_inputs = shared & settings.given_inputs - RUN_INPUTS

    def make(self, own_claims: list[Path], architectures: list[Path], article_files: list[Path]) -> Plan:
        """`architectures` are those that the user's own claims name."""
        plan, contents = self.plan, self.plan.contents
        plan.claims_files += own_claims
        contents.series = [self._measure_series(series) for series in self._series]
        contents.models = {name: self._measure_model(source) for name, source in plan.sources.items()}
        foundations = [step for name, step in self.steps.items() if step.is_foundation and self._wanted(name, None)]
        contents.foundations = {step.name: self._foundation(step) for step in foundations}
        pairs = self.settings.compare if self._wanted("compare", None) else []
        contents.comparisons = [(a, b, self._compare(a, b)) for a, b in pairs]
        self._plot_across()
        plan.numbers = self._judge(self._collect(), architectures)
        plan.report = self._report(article_files)
        plan.key = digest(plan.report, self.settings.resolved)
        return plan

    def _add(self, job: Job, identity: Any, *read: Read) -> str:
        """Two models with the same weights get the same key, and so share one job."""
        job.own_code = sorted({file for part in read for file in part.own_code})
        job.stamps = {path: stamp for part in read for path, stamp in part.stamps.items()}
        first = digest(job.rule, identity, [part.digest for part in read], bool(job.own_code))
        job.key = usable_key(job.rule, first, needs_depfile=bool(job.own_code))
        planned = self.plan.jobs.setdefault(job.key, job)
        planned.models += [name for name in job.models if name not in planned.models]
        return job.path

    def _fetch(self, source: Source) -> list[str]:
        if source.status != MEASURED or not source.pins:
            return []
        rule = fetch_rule(self.steps)
        key = usable_key(rule, digest(rule, source.identity))
        while source.lacks_files and key not in self.plan.jobs and Path(entry_path(rule, key)).exists():
            key = next_key(key)  # the weights were fetched once, and have been deleted since
        job = Job(rule=rule, key=key, title=f"fetch {source.name}", models=[source.name], priority=2000)
        return [self.plan.jobs.setdefault(key, job).path]

    def _read_inputs(self, step: Step) -> Read:
        """The inputs that a step reads, and the files that they name: under `file`, or for a user's step anywhere."""
        inputs = self.settings.inputs_of(step)
        under_file = [value.get("file") for value in inputs.values() if isinstance(value, dict)]
        named = keys.named_files(inputs if step.own else under_file)
        self.plan.input_files |= named
        read = self.files.data(named)
        return Read(digest(inputs, read.digest, keys.versions(keys.MEASURING_LIBRARIES)), read.stamps)

    def _weights(self, source: Source) -> Read:
        identity = [source.identity, source.dtype, source.trust_remote_code, source.fault, source.notes]
        return Read(digest(identity, self.plan.machine.device, self.plan.machine.threads), source.stamps)

    def _on_models(self, job: Job, sources: list[Source]) -> Job:
        """The job, with what it takes to run on these."""
        loads = job.loads and all(source.status == MEASURED for source in sources)
        families = ["transformers.models.{0}.modeling_{0}".format(each.settings.get("model_type")) for each in sources]
        for source in sources if loads else []:
            if source.name not in self._fetched:
                self._fetched[source.name] = self._fetch(source)
        return replace(
            job,
            models=[source.name for source in sources],
            needs=[path for source in sources if loads for path in self._fetched[source.name]],
            preload=[PRELOAD, *families],
            may_fail=True,
            loads=loads,
            memory_mb=max(self._megabytes[source.name] if loads else TORCH_MB for source in sources),
        )

    def _measure_model(self, source: Source) -> dict[str, str | Outcome]:
        listed = choose_steps(f"model {source.name!r}", self._entries[source.name].steps, self.steps)
        steps = [
            step for name, step in self.steps.items() if not step.is_foundation and self._wanted(name, source.name)
        ]
        results: dict[str, str | Outcome] = {}
        # The user's steps each end their worker, so they come last and the others share one load.
        for step in sorted(steps, key=lambda step: bool(self._code_of(step).own_code)):
            reason = self._obstacle(step, source, step.name in listed)
            results[step.name] = Outcome(skipped=reason) if reason else self._measure(step, source)
        return {step.name: results[step.name] for step in steps}

    def _obstacle(self, step: Step, source: Source, listed: bool) -> str | None:
        if source.status == UNAVAILABLE:
            return "the model could not be fetched"
        if step.needs_weights and source.status != MEASURED:
            return "it needs the model's weights"
        if not listed:
            return NOT_LISTED
        foreign = {} if step.own else self.settings.foreign_inputs
        return next((foreign[name] for name in self.settings.inputs_of(step) if name in foreign), None)

    def _code_of(self, step: Step) -> Read:
        return self.files.code(f"{STEPS}.{step.name}", TASKS if step.is_foundation else STEP_ARGS)

    def _in_worker_of(self, source: Source, rule: str, title: str) -> Job:
        place = list(self.plan.sources).index(source.name)
        return Job(rule=rule, title=f"{source.name}: {title}", worker=f"model{place}", priority=1000 - place)

    def _measure_series(self, series: Series) -> Series:
        sources = [self.plan.sources[each.model] for each in series.revisions]
        sources = [source for source in sources if source.status == MEASURED and not source.fault]
        entries = {}
        for at, source in enumerate(sources):
            earlier = {"first": sources[0], **({"previous": sources[at - 1]} if at else {})}
            job = replace(self._in_worker_of(source, MATRICES, "how far its matrices moved"), loads=True)
            job = replace(self._on_models(job, [source, *earlier.values()]), models=[source.name], loads=False)
            job.earlier = {label: other.name for label, other in earlier.items()}
            identity = [{label: other.identity for label, other in earlier.items()}, keys.versions(["torch"])]
            entries[source.name] = self._add(job, identity, self.files.code(STEP_ARGS), self._weights(source))
        return replace(series, revisions=[replace(each, matrices=entries.get(each.model)) for each in series.revisions])

    def _measure(self, step: Step, source: Source) -> str:
        job = self._in_worker_of(source, step.name, step.name)
        job.loads = "model" in step.parameters
        job.shares_input = not step.own and not self._shared_inputs.isdisjoint(step.inputs)
        job = self._on_models(job, [source])
        read = [self._code_of(step), self._inputs[step.name]]
        read += [self._weights(source)] if job.loads or source.trust_remote_code else []
        entry = self._add(job, [source.architecture, job.shares_input], *read)
        plot = None if source.name in self._unplotted else self._plot_of(step, "plot")
        return self._lay_out(entry, step_folder(step.name, source.name), plot, [source.name])

    def _foundation(self, step: Step) -> str:
        code, threads = self._code_of(step), None
        job = Job(rule=step.name, title=step.name, may_fail=True, preload=["numpy"])
        if "torch" in code.libraries:
            job.preload, job.worker, threads = ["torch"], "foundations", self.plan.machine.threads
        entry = self._add(job, threads, code, self._inputs[step.name])
        return self._lay_out(entry, step_folder(step.name, None), self._plot_of(step, "plot"))

    def _compare(self, a: str, b: str) -> str | None:
        pair = [self.plan.sources[a], self.plan.sources[b]]
        if any(source.status == UNAVAILABLE for source in pair):
            return None
        asked = [self.settings.inputs["prompt"], self.plan.compare_text, self.settings.compare_costs]
        about = [(source.status, source.architecture, source.not_read_stamps) for source in pair]
        read = [self.files.code("innerproduct.pipeline.compare"), *map(self._weights, pair)]
        # It takes longest, so it starts first.
        job = Job(rule="compare", title=f"compare {a} with {b}", worker=f"compare{len(self.plan.jobs)}", priority=1001)
        job = self._on_models(replace(job, loads=True), pair)
        entry = self._add(job, [asked, about, keys.versions(keys.MEASURING_LIBRARIES)], *read)
        return self._lay_out(entry, comparison_folder(a, b), Plot("compare"), [a, b])

    def _lay_out(self, entry: str, folder: str, plot: Plot | None = None, models: list[str] | None = None) -> str:
        self.plan.layout[folder].append(entry)
        if plot:
            self._plot(plot, folder, [entry], models)
        return entry

    def _plot_of(self, step: Step, function: str) -> Plot | None:
        if function not in step.plots:
            return None
        borrowed = step.replaces and not self.files.code(f"{STEPS}.plots.{step.name}", FIGURES).own_code
        return Plot(step.name, function, borrowed=borrowed)

    def _plot(self, plot: Plot, folder: str, needs: list[str], models: list[str] | None = None) -> None:
        job = Job(rule="plot", title=f"plot {folder}", plot=plot, needs=needs, preload=[FIGURES], may_fail=True)
        job.models = list(models or [])
        code = self.files.code(f"{STEPS}.plots.{plot.name}", FIGURES)
        self.plan.layout[folder].append(self._add(job, [plot, needs], code))

    def _plot_across(self) -> None:
        contents = self.plan.contents
        results = {model: of_model for model, of_model in contents.results.items() if model not in self._unfollowed}
        for name, step in self.steps.items():
            entries = {model: of_model[name] for model, of_model in results.items() if name in of_model}
            if entries and (plot := self._plot_of(step, "plot_all")):
                self._plot(replace(plot, across=[*entries]), f"across/{name}", [*entries.values()])
        pairs = {(a, b): entry for a, b, entry in contents.comparisons if entry}
        if len(pairs) > 1 and "plot_pairs" in functions_in("plots/compare.py"):
            self._plot(Plot("compare", "plot_pairs", [*pairs]), "across/compare", [*pairs.values()])

    def _collect(self) -> str:
        contents, code = self.plan.contents, self.files.code("innerproduct.results.collect")
        job = Job(rule="collect", title="collect", needs=contents.entries(), priority=1)
        entry = self._add(job, repr(contents), code)  # as text, since numbers.json keeps the order of models and inputs
        if contents.series:
            self._lay_out(entry, ".")
            self._plot(Plot("revisions"), "across/revisions", [entry])
        return entry

    def _judge(self, collected: str, architectures: list[Path]) -> str:
        claims = {
            f"{place}/{'shipped' if file.is_relative_to(PUBLISHED_CLAIMS) else 'own'}/{file.name}": file.absolute()
            for place, file in enumerate(self.plan.claims_files)
        }
        named = {str(place): file.absolute() for place, file in enumerate(architectures)}
        read = self.files.data(claims | named | files_under(ARCHITECTURES))
        steps = {name: (step.parameters, step.own) for name, step in self.steps.items()}
        job = Job(rule="claims", title="judge the claims", needs=[collected], priority=1)
        job.preload = ["innerproduct.claims.judge"]
        code = self.files.code("innerproduct.claims.judge")
        return self._lay_out(self._add(job, [collected, steps, repr(self.settings.export)], code, read), ".")

    def _report(self, article_files: list[Path]) -> str:
        settings = self.settings.report
        fonts = [Path(settings["fonts"]).expanduser()] if "fonts" in settings else []
        read = [self.files.data(files_under(folder.absolute())) for folder in (*layered("templates")[::-1], *fonts)]
        read.append(self.files.data({name: step.file for name, step in self.steps.items()}))
        read.append(self.files.code("innerproduct.report.build"))
        identity = [self.plan.layout, settings, keys.versions(("markdown-it-py", "matplotlib"))]
        if article_files:
            from innerproduct.report.article import pandoc

            read.append(self.files.data({str(file): file.absolute() for file in article_files}))
            identity.append({"pandoc": pandoc.version()})
        needs = list(dict.fromkeys(entry for entries in self.plan.layout.values() for entry in entries))
        job = Job(rule="report", title="write the report", needs=needs, preload=["innerproduct.report.preload"])
        return self._add(job, identity, *read)
