"""A run, as the Snakefile and its rules see it."""

import atexit
import gc
import logging
import os
import pickle
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from innerproduct.base.errors import UserError
from innerproduct.base.files import write
from innerproduct.base.hashes import have_changed
from innerproduct.base.paths import CACHE, RESULTS
from innerproduct.base.terminal import say, say_refusal
from innerproduct.config.settings import load_config, remember_files
from innerproduct.pipeline import publish
from innerproduct.pipeline.cache import claim_folder, clear_partial_files, store
from innerproduct.pipeline.depfile import Depfile
from innerproduct.pipeline.jobs import Job
from innerproduct.pipeline.plan import Plan
from innerproduct.pipeline.planner import PRELOAD
from innerproduct.pipeline.scheduler import Admission
from innerproduct.pipeline.setup import OTHER_PROCESSES, Setup
from innerproduct.pipeline.snakemake_compat import Snakemake
from innerproduct.pipeline.tasks import Action, Task, TaskError, unwritable
from innerproduct.pipeline.workers import Worker, Workers
from innerproduct.results.outcome import Outcome
from innerproduct.results.series import VANISHED
from innerproduct.sources import fit
from innerproduct.sources.source import Source

# A job on a cluster reads the main process's plan, so it needs no network. It leaves a refusal for that process to say.
SHARED, REFUSAL = CACHE / "plan.pickle", CACHE / "refusal.txt"
# Set by a command that runs the workflow for its numbers, and has its own account to give of them.
UNPUBLISHED = "INNERPRODUCT_RERUNNING"
# Set beside it by a command that asks for single steps.
PARTIAL = "INNERPRODUCT_PARTIAL"
STOPPED = "the run was stopped. The same command goes on from here."


class Run:
    def __init__(self, workflow: Any) -> None:
        gc.set_threshold(100_000)  # the graph's objects all live to the end
        atexit.register(gc.freeze)
        self._workers = Workers()
        self._tries = Counter[str]()
        self._waiting = 0
        self._counting = threading.Lock()
        self._refusals: dict[str, None] = {}
        self._unloadable: dict[str, TaskError] = {}
        self._retries = 0
        self._current = True
        self._publishes = not os.environ.get(UNPUBLISHED)
        with self._refusing():
            self._snakemake = snakemake = Snakemake(workflow)
            snakemake.on_stop(self._interrupt)
            if not self._publishes:
                snakemake.log_from(logging.WARNING)
            if snakemake.is_main:
                self._setup = Setup(load_config(*snakemake.config), partial=PARTIAL in os.environ)
            else:
                self._setup, self._shared, self._retries = pickle.loads(SHARED.read_bytes())
        self.settings, self.steps = self._setup.settings, self._setup.steps
        atexit.register(self._workers.stop)

    @cached_property
    def plan(self) -> Plan:
        """Made when a rule first asks, since only then does Snakemake say whether it will run any job."""
        snakemake, executing = self._snakemake, self._snakemake.is_executing
        if executing:
            snakemake.configure()
        if not snakemake.is_main:
            return self._shared
        local = not snakemake.on_cluster
        with self._refusing():
            if executing:
                claim_folder()
            if self._eager and local and not (CACHE / "collect").exists():  # a first run is sure to need it
                self._workers.expect(True, [PRELOAD], eagerly=True)
            plan = self._setup.plan(writes=executing, local=local, names_absent=self._publishes)
            # A run that must exit non-zero publishes again, since Snakemake calls no handler when it has no job.
            receipt = publish.read_receipt()
            self._current = receipt.passes and receipt.is_of(plan.key)
            if not self._current:
                snakemake.force("publish")
            if executing:
                self._begin(plan, local)
        return plan

    @property
    def overhead_mb(self) -> int:
        """A job on a cluster brings its own Snakemake and fork server, and is killed if it takes more than it asks."""
        return 1500 if self._snakemake.on_cluster else 0

    @property
    def _eager(self) -> bool:
        """With one core nothing may overlap, and a run of single entries may not need what the plan does."""
        return self._snakemake.is_executing and self._snakemake.cores > 1 and self._publishes

    def job(self, wildcards: Any) -> Job:
        return self.plan.jobs[wildcards.key]

    def source(self, name: str) -> Source:
        return self.plan.sources[name]

    def cached(self, paths: list[str]) -> list[Any]:
        """An entry's name is its key, so its age says nothing. What the user forces is passed on all the same."""
        from snakemake.io import ancient

        return paths if self._snakemake.is_forcing else [ancient(path) for path in paths]

    def needs(self, wildcards: Any) -> list[Any]:
        return self.cached(self.job(wildcards).needs)

    def data(self, wildcards: Any) -> list[Any]:
        """The files that the job's inputs name."""
        from snakemake.io import ancient

        return [
            ancient(str(file)) for file in self.plan.input_files.values() if str(file) in self.job(wildcards).stamps
        ]

    def everything(self, _: Any) -> list[Any]:
        # Snakemake overlooks a job that is due if it follows a repeated one by ancient inputs alone, as after a kill.
        paths = [job.path for job in self.plan.jobs.values()]
        return self.cached(paths) if self._current else paths

    def in_worker(self, wildcards: Any, log: Any, action: Action, load: Action | None = None) -> None:
        """Stores the action's outcome as the job's entry."""
        job = self.job(wildcards)
        last_try = self._announce(job.title, job.key, log)
        task = Task(
            action, job, str(log), self._snakemake.is_quiet("progress", "rules"), forgiving=job.rule == "compare"
        )
        with self._workers.lend(job.worker, alone=bool(job.own_code)) as worker:
            error = self._load(worker, replace(task, action=load), last_try) if load and job.loads else None
            error = error or worker.do(task)
        if error and any(source.series and have_changed(source.stamps) for source in map(self.source, job.models)):
            with self._failing(log):  # a trainer may still be at work in the folder
                Depfile(uncached=VANISHED).save(job.key)
                store(job.path, Outcome(skipped=VANISHED))
        elif error:
            with self._failing(log):
                if error.refusal:
                    named = job.models and job.rule not in ("compare", "plot")
                    raise UserError(f"model {job.models[0]!r}: {error.message}" if named else error.message)
                if not (job.may_fail and last_try):
                    raise UserError(f"{job.title} failed: {error.message}. Details are in {log}")
                store(job.path, Outcome(failed=error.message))
                _append(log, error.message)

    def publish(self, log: Any) -> None:
        self._announce("publish to results/", "publish", log)
        with self._failing(log):
            publish.publish(self.plan, self.settings)

    def archive(self, log: Any, write_archive: Callable[[], Path]) -> None:
        with self._failing(log):
            _append(log, line := f"Archive: {write_archive().absolute()}")
        say(line)

    def start(self) -> None:
        """From here on each job has one line, in place of Snakemake's account of it in cache paths."""
        snakemake, machine = self._snakemake, self.plan.machine
        if not snakemake.on_cluster:
            snakemake.log_from(logging.WARNING)
            most = max(snakemake.cores // machine.threads, 1) if machine.device == "cpu" else 1
            memory = machine.memory or fit.free_memory() - OTHER_PROCESSES
            admission = Admission(self.plan.jobs.values(), most, memory // 10**6, self._workers.dismiss)
            snakemake.admit(admission, self.plan.jobs)
        self._waiting = sum(rule != "archive" for rule in snakemake.due_rules())

    def finish(self) -> None:
        """The report is written, but a step failed, or a claim differs under `strict`."""
        self._workers.stop()
        if not (receipt := publish.read_receipt()).passes and receipt.key == self.plan.key:
            raise SystemExit(1)

    def _begin(self, plan: Plan, local: bool) -> None:
        pending, self._retries = plan.pending(), self._snakemake.retries
        for with_torch in (True, False):
            jobs = [job for job in pending if bool(job.worker) == with_torch and (local or not job.models)]
            self._workers.expect(with_torch, [module for job in jobs for module in job.preload], self._eager)
        clear_partial_files()
        REFUSAL.unlink(missing_ok=True)
        remember_files(self.settings)
        if not local:
            _queue(pending)
            write(SHARED, pickle.dumps((self._setup, plan, self._retries)))
        atexit.register(self._say_ending, plan.key)

    def _load(self, worker: Worker, task: Task, last_try: bool) -> TaskError | None:
        """A model that does not load is not tried again for its other jobs."""
        name, spared = str(task.job.worker), {model for pair in self.settings.compare for model in pair}
        spared |= {entry.name for entry in self.settings.models if entry.found}
        loading = replace(task, prepares=True, forgiving=bool(spared & {*task.job.models}))
        error = self._unloadable.get(name) or worker.do(loading)
        if error and last_try:
            self._unloadable[name] = error
        return error

    def _announce(self, title: str, key: str, log: Any) -> bool:
        """Whether this is the job's last try."""
        with self._counting:
            self._tries[key] += 1
            attempt, count = self._snakemake.attempt + self._tries[key] - 1, len(self._tries)
            if self._snakemake.is_main and not self._snakemake.is_quiet("progress", "rules"):
                say(f"[{count}/{max(self._waiting, count)}] {title}" + (f" (try {attempt})" if attempt > 1 else ""))
        with self._failing(log):
            _append(log, title)
        return attempt > self._retries

    @contextmanager
    def _failing(self, log: Any) -> Iterator[None]:
        """Fails the job with a plain message, which takes the place of Snakemake's traceback."""
        try:
            yield
        except (UserError, OSError) as error:
            message = unwritable(error) if isinstance(error, OSError) else str(error)
            self._refusals[message] = None
            self._snakemake.log_from(logging.CRITICAL)
            with suppress(OSError):
                _append(log, message)
                if not self._snakemake.is_main:
                    write(REFUSAL, message.encode(errors="replace"))
            raise UserError(message) from None

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except (UserError, OSError) as error:
            named = (
                isinstance(error, OSError) and f"{error.filename or CACHE}: {error.strerror}. Mend that, and run again."
            )
            say_refusal(named or str(error))
            raise SystemExit(1) from None

    def _interrupt(self, *_: Any) -> None:
        self._snakemake.log_from(logging.CRITICAL)  # first, since each stopped worker fails a job
        self._workers.stop()
        self._refusals = {STOPPED: None}
        if not self._snakemake.is_scheduling:  # until then, Snakemake would answer with a traceback
            say_refusal(STOPPED)
            raise SystemExit(1)
        raise KeyboardInterrupt

    def _say_ending(self, key: str) -> None:
        receipt = publish.read_receipt()
        # A job that failed may have passed on a later try.
        if self._snakemake.has_unfinished_jobs:
            with suppress(OSError):
                self._refusals[REFUSAL.read_text("utf-8")] = None
            for message in self._refusals:
                say_refusal(message)
        elif receipt.key == key:
            for line in receipt.errors:
                say_refusal(line)
            if receipt.errors:
                say(f"The report shows what failed, and the next run tries it again. Details are in {CACHE / 'logs'}.")
            if self._publishes and not self._snakemake.is_quiet():
                say("\n".join([*receipt.findings, f"Report: {(RESULTS / 'report.html').absolute()} (and report.pdf)"]))
                say("\n".join([f"Claims: {receipt.tally}", *receipt.strict_failures]))


def _append(log: Any, line: str) -> None:
    with Path(str(log)).open("a", encoding="utf-8", errors="backslashreplace") as stream:
        stream.write(line + "\n")


def _queue(jobs: list[Job]) -> None:
    """On a cluster a model's waiting jobs follow one another, so that they are one job, and it loads once."""
    last: dict[str, str] = {}
    for job in jobs:
        if job.worker and job.models:
            job.needs += [last[job.worker]] if job.worker in last else []
            last[job.worker] = job.path
