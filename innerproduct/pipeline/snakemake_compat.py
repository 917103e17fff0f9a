"""Every use of Snakemake beyond its rule syntax. These names are private to it, so each is checked at the start."""

import dataclasses
import logging
import pkgutil
import signal
from collections.abc import Callable, Collection
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

from innerproduct.base.errors import UserError
from innerproduct.pipeline.jobs import Job
from innerproduct.pipeline.scheduler import Admission

SCHEDULER = "snakemake.scheduling.job_scheduler:JobScheduler"
NEEDED = {
    "snakemake.workflow:Workflow": (
        "config_settings cores dag dag_settings dryrun execution_settings get_rule is_main_process local_exec "
        "output_settings overwrite_configfiles persistence scheduler scheduling_settings touch"
    ),
    "snakemake.settings.types:ConfigSettings": "config",
    "snakemake.settings.types:DAGSettings": "forceall forcerun forcetargets",
    "snakemake.settings.types:ExecutionSettings": "attempt retries use_threads",
    "snakemake.settings.types:OutputSettings": "quiet verbose",
    "snakemake.settings.types:SchedulingSettings": "max_jobs_per_timespan",
    "snakemake.persistence:PersistenceBase": "backup_output restore_output",
    "snakemake.dag:DAG": "forcerules needrun_jobs",
    "snakemake.jobs:Job": "is_norun name priority wildcards_dict",
    SCHEDULER: "exit_gracefully failed job_selector running",
}


def check_names() -> None:
    """Setting a name that is gone would do nothing, and say nothing."""
    import snakemake.api  # noqa: F401  (its modules import one another, and only load from here)

    for place, names in NEEDED.items():
        known = set[str]()
        with suppress(ImportError, AttributeError):
            kind = pkgutil.resolve_name(place)
            known = {*dir(kind), *kind.__init__.__code__.co_names}
            known |= {each.name for each in dataclasses.fields(kind)} if dataclasses.is_dataclass(kind) else set()
        for name in sorted(set(names.split()) - known):
            raise UserError(
                f"Snakemake {metadata.version('snakemake')} has no {place.replace(':', '.')}.{name}, which "
                "innerproduct needs. Install the release of Snakemake that innerproduct's requirements name."
            )


class Snakemake:
    def __init__(self, workflow: Any) -> None:
        check_names()
        self._workflow = workflow
        self.is_main: bool = workflow.is_main_process  # and not a job on a cluster

    @property
    def config(self) -> tuple[list[Path], dict[str, Any]]:
        """What --configfile and --config gave."""
        return [Path(file) for file in self._workflow.overwrite_configfiles], self._workflow.config_settings.config

    @property
    def is_executing(self) -> bool:
        """Known once the graph is being built. False for a dry run, and where the graph is only looked at."""
        return self._workflow.execution_settings is not None and not (self._workflow.dryrun or self._workflow.touch)

    @property
    def on_cluster(self) -> bool:
        return self.is_executing and not self._workflow.local_exec

    @property
    def is_forcing(self) -> bool:
        asked = self._workflow.dag_settings
        return bool(asked.forceall or asked.forcetargets or asked.forcerun)

    @property
    def is_scheduling(self) -> bool:
        return self._workflow.scheduler is not None

    @property
    def has_unfinished_jobs(self) -> bool:
        return self.is_scheduling and bool(self._workflow.scheduler.failed or self._workflow.scheduler.running)

    @property
    def cores(self) -> int:
        return self._workflow.cores

    @property
    def retries(self) -> int:
        return self._workflow.execution_settings.retries

    @property
    def attempt(self) -> int:
        return self._workflow.execution_settings.attempt

    def due_rules(self) -> list[str]:
        """The rule of each job that will run."""
        return [job.name for job in self._workflow.dag.needrun_jobs() if not job.is_norun]

    def is_quiet(self, *about: str) -> bool:
        return any(topic.name.lower() in ("all", *about) for topic in self._workflow.output_settings.quiet or ())

    def configure(self) -> None:
        workflow = self._workflow
        workflow.execution_settings.use_threads = True  # a rule's body only hands its job to a worker
        if workflow.local_exec:  # the limit protects a cluster's scheduler; here its timers only hold the run up
            workflow.scheduling_settings.max_jobs_per_timespan = None
        # Publishing is all or nothing by itself, so Snakemake's copies of the last report could only fail.
        workflow.persistence.backup_output = lambda path: None
        workflow.persistence.restore_output = lambda path: True

    def on_stop(self, handler: Callable[..., None]) -> None:
        """Of Ctrl-C and SIGTERM. Snakemake's own answer to SIGTERM is to wait for the running jobs, however long."""
        pkgutil.resolve_name(SCHEDULER).exit_gracefully = handler
        with suppress(ValueError):  # not in the main thread
            signal.signal(signal.SIGINT, handler)
            signal.signal(signal.SIGTERM, handler)

    def force(self, rule: str) -> None:
        self._workflow.dag.forcerules.add(self._workflow.get_rule(rule))

    def log_from(self, level: int) -> None:
        """On the terminal. Snakemake's log file still gets everything, and so does the terminal under --verbose."""
        for handler in logging.getLogger("snakemake.logging").handlers:
            if handler.name == "DefaultStreamHandler" and not self._workflow.output_settings.verbose:
                handler.setLevel(level)

    def admit(self, admission: Admission, jobs: dict[str, Job]) -> None:
        """Snakemake then chooses only among the jobs that `admission` offers."""
        scheduler, most = self._workflow.scheduler, 2 * self.cores
        select = scheduler.job_selector

        def with_torch(theirs: Collection[Any]) -> dict[Any, Job]:
            keyed = {job: jobs[key] for job in theirs if (key := job.wildcards_dict.get("key"))}
            return {job: planned for job, planned in keyed.items() if planned.worker}

        def select_admitted(ready: Collection[Any]) -> Any:
            heavy = with_torch(ready)
            offered = {job.key for job in admission.offer(heavy.values(), with_torch(scheduler.running).values())}
            # Choosing among hundreds of plots would take Snakemake longer than drawing one.
            light = sorted((job for job in ready if job not in heavy), key=lambda job: -job.priority)[:most]
            return select([*(job for job, planned in heavy.items() if planned.key in offered), *light])

        scheduler.job_selector = select_admitted
