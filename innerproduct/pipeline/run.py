"""A run, as the Snakefile and its rules see it."""

import atexit
import gc
import logging
import os
import pickle
import signal
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from innerproduct.base.errors import UserError
from innerproduct.base.files import write
from innerproduct.base.paths import CACHE, RESULTS
from innerproduct.base.terminal import say, say_refusal
from innerproduct.config.settings import load_config, remember_files
from innerproduct.pipeline import guard, publish, snakemake_compat
from innerproduct.pipeline.cache import store
from innerproduct.pipeline.jobs import Job
from innerproduct.pipeline.plan import WARMING, Plan
from innerproduct.pipeline.scheduler import Admission
from innerproduct.pipeline.setup import OTHER_PROCESSES, Setup
from innerproduct.pipeline.worker_loop import Order, Trouble, unwritable
from innerproduct.pipeline.workers import Workers
from innerproduct.results.outcome import Outcome
from innerproduct.sources import fit
from innerproduct.sources.source import Source

# A job on a cluster reads the main process's plan, so it needs no network. It leaves a refusal for that process to say.
SHARED, REFUSAL = CACHE / "plan.pickle", CACHE / "refusal.txt"
# Set by a command that runs the workflow for its numbers, and has its own account to give of them.
UNPUBLISHED = "INNERPRODUCT_RERUNNING"
STOPPED = "the run was stopped. The same command goes on from here."
Task = Callable[[], Outcome | None]


class Run:
    def __init__(self, workflow: Any) -> None:
        gc.set_threshold(100_000)  # the graph's objects all live to the end
        atexit.register(gc.freeze)
        self._workflow = workflow
        self._workers = Workers()
        self._tries = Counter[str]()
        self._waiting = 0
        self._counting = threading.Lock()
        self._refusals: dict[str, None] = {}
        self._unloadable: dict[str, Trouble] = {}
        self._retries = 0
        self._current = True
        if os.environ.get(UNPUBLISHED):
            snakemake_compat.log_from(workflow, logging.WARNING)
        with self._refusing():
            if workflow.is_main_process:
                files = [Path(file) for file in workflow.overwrite_configfiles]
                self._setup = Setup(load_config(files, workflow.config_settings.config))
            else:
                self._setup, self._shared, self._retries = pickle.loads(SHARED.read_bytes())
        self.settings, self.steps = self._setup.settings, self._setup.steps
        atexit.register(self._workers.stop)
        with suppress(ValueError):  # not in the main thread
            signal.signal(signal.SIGINT, self._interrupt)

    @cached_property
    def plan(self) -> Plan:
        """Made when a rule first asks, since only then does Snakemake say whether it will run any job."""
        workflow, executing = self._workflow, snakemake_compat.is_executing(self._workflow)
        if executing:
            snakemake_compat.configure(workflow)
        if not workflow.is_main_process:
            return self._shared
        local = not executing or workflow.local_exec
        with self._refusing():
            if executing:
                guard.claim_folder()
            if self._eager and local and not (CACHE / "collect").exists():  # a first run is sure to need it
                self._workers.expect(True, [WARMING], eagerly=True)
            plan = self._setup.plan(writes=executing, local=local, names_absent=not os.environ.get(UNPUBLISHED))
            # A run that must exit non-zero publishes again, since Snakemake calls no handler when it has no job.
            receipt = publish.read_receipt()
            self._current = receipt.passes and receipt.is_of(plan.key)
            if not self._current:
                snakemake_compat.force(workflow, "publish")
            if executing:
                self._begin(plan, local)
        return plan

    @property
    def overhead_mb(self) -> int:
        """A job on a cluster brings its own Snakemake and fork server, and is killed if it takes more than it asks."""
        return 1500 if snakemake_compat.is_executing(self._workflow) and not self._workflow.local_exec else 0

    @property
    def _eager(self) -> bool:
        """With one core nothing may overlap, and a run of single entries may not need what the plan does."""
        workflow = self._workflow
        return snakemake_compat.is_executing(workflow) and workflow.cores > 1 and not os.environ.get(UNPUBLISHED)

    def job(self, wildcards: Any) -> Job:
        return self.plan.jobs[wildcards.key]

    def source(self, name: str) -> Source:
        return self.plan.sources[name]

    def cached(self, paths: list[str]) -> list[Any]:
        """An entry's name is its key, so its age says nothing. What the user forces is passed on all the same."""
        from snakemake.io import ancient

        return paths if snakemake_compat.is_forcing(self._workflow) else [ancient(path) for path in paths]

    def needs(self, wildcards: Any) -> list[Any]:
        return self.cached(self.job(wildcards).needs)

    def data(self, wildcards: Any) -> list[Any]:
        """The files that the job's inputs name."""
        from snakemake.io import ancient

        return [ancient(str(one)) for one in self.plan.input_files.values() if str(one) in self.job(wildcards).stamps]

    def everything(self, _: Any) -> list[Any]:
        # Snakemake overlooks a job that is due if it follows a repeated one by ancient inputs alone, as after a kill.
        paths = [job.path for job in self.plan.jobs.values()]
        return self.cached(paths) if self._current else paths

    def in_worker(self, wildcards: Any, log: Any, task: Task, load: Task | None = None) -> None:
        """Stores the task's outcome as the job's entry. If `load` fails, it is not tried for the model's other jobs."""
        job, quiet = self.job(wildcards), snakemake_compat.is_quiet(self._workflow, "progress", "rules")
        last_try = self._announce(job.title, job.key, log)
        compared = any(set(job.models) & set(pair) for pair in self.settings.compare)
        trouble = None
        if load and job.worker and job.loads:
            loading = Order(load, None, str(log), job.stamps, quiet, forgiving=compared)
            trouble = self._unloadable.get(job.worker) or self._workers.do(job.worker, loading)
            if trouble and last_try:
                self._unloadable[job.worker] = trouble
        order = Order(task, job.path, str(log), job.stamps, quiet, forgiving=job.rule == "compare")
        if trouble := trouble or self._workers.do(job.worker, order):
            with self._failing(log):
                if trouble.refusal:
                    named = job.models and job.rule not in ("compare", "plot")
                    raise UserError(f"model {job.models[0]!r}: {trouble.message}" if named else trouble.message)
                if not (job.may_fail and last_try):
                    raise UserError(f"{job.title} failed: {trouble.message}. Details are in {log}")
                store(job.path, Outcome(failed=trouble.message))
                _append(log, trouble.message)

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
        workflow, machine = self._workflow, self.plan.machine
        if workflow.local_exec:
            snakemake_compat.log_from(workflow, logging.WARNING)
            most = max(workflow.cores // machine.threads, 1) if machine.device == "cpu" else 1
            memory = machine.memory or fit.free_memory() - OTHER_PROCESSES
            admission = Admission(self.plan.jobs.values(), most, memory // 10**6, self._workers.dismiss)
            snakemake_compat.admit(workflow, admission, self.plan.jobs.__getitem__)
        self._waiting = sum(not job.is_norun and job.name != "archive" for job in workflow.dag.needrun_jobs())

    def finish(self) -> None:
        """The report is written, but a step failed, or a claim differs under `strict`."""
        self._workers.stop()
        if not (receipt := publish.read_receipt()).passes and receipt.key == self.plan.key:
            raise SystemExit(1)

    def _begin(self, plan: Plan, local: bool) -> None:
        workflow, pending = self._workflow, plan.pending()
        self._retries = workflow.execution_settings.retries
        for with_torch in (True, False):
            jobs = [job for job in pending if bool(job.worker) == with_torch and (local or not job.models)]
            self._workers.expect(with_torch, [module for job in jobs for module in job.preload], self._eager)
        guard.clear_partial_files()
        REFUSAL.unlink(missing_ok=True)
        remember_files(self.settings)
        if not local:
            _queue(pending)
            write(SHARED, pickle.dumps((self._setup, plan, self._retries)))
        atexit.register(self._say_ending, plan.key)

    def _announce(self, title: str, key: str, log: Any) -> bool:
        """Whether this is the job's last try."""
        with self._counting:
            self._tries[key] += 1
            attempt, count = self._workflow.execution_settings.attempt + self._tries[key] - 1, len(self._tries)
            if self._workflow.is_main_process and not snakemake_compat.is_quiet(self._workflow, "progress", "rules"):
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
            snakemake_compat.log_from(self._workflow, logging.CRITICAL)
            with suppress(OSError):
                _append(log, message)
                if not self._workflow.is_main_process:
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
        snakemake_compat.log_from(self._workflow, logging.CRITICAL)  # first, since each stopped worker fails a job
        self._workers.stop()
        self._refusals = {STOPPED: None}
        if not self._workflow.scheduler:  # until then, Snakemake would answer with a traceback
            say_refusal(STOPPED)
            raise SystemExit(1)
        raise KeyboardInterrupt

    def _say_ending(self, key: str) -> None:
        receipt = publish.read_receipt()
        # A job that failed may have passed on a later try.
        if self._workflow.scheduler and (self._workflow.scheduler.failed or self._workflow.scheduler.running):
            with suppress(OSError):
                self._refusals[REFUSAL.read_text("utf-8")] = None
            for message in self._refusals:
                say_refusal(message)
        elif receipt.key == key:
            for line in receipt.errors:
                say_refusal(line)
            if receipt.errors:
                say(f"The report shows what failed, and the next run tries it again. Details are in {CACHE / 'logs'}.")
            if not os.environ.get(UNPUBLISHED) and not snakemake_compat.is_quiet(self._workflow):
                say("\n".join([*receipt.findings, f"Report: {(RESULTS / 'report.html').absolute()} (and report.pdf)"]))
                say(f"Claims: {receipt.tally}")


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
