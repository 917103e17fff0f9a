"""Where a run reaches into Snakemake. Everything else treats it as any workflow does."""

import logging
from collections.abc import Callable
from typing import Any

from innerproduct.pipeline.jobs import Job
from innerproduct.pipeline.scheduler import Admission


def is_executing(workflow: Any) -> bool:
    """Known once the graph is being built. False for a dry run, and where the graph is only looked at."""
    return workflow.execution_settings is not None and not (workflow.dryrun or workflow.touch)


def is_forcing(workflow: Any) -> bool:
    asked = workflow.dag_settings
    return bool(asked.forceall or asked.forcetargets or asked.forcerun)


def is_quiet(workflow: Any, *about: str) -> bool:
    return any(one.name.lower() in ("all", *about) for one in workflow.output_settings.quiet or ())


def configure(workflow: Any) -> None:
    """A rule's body only hands its job to a worker, so a thread will do for it."""
    workflow.execution_settings.use_threads = True
    if workflow.local_exec:  # the limit protects a cluster's scheduler; here its timers only hold the run up
        workflow.scheduling_settings.max_jobs_per_timespan = None
    # Publishing is all or nothing by itself, so Snakemake's copies of the last report could only fail.
    workflow.persistence.backup_output = lambda path: None
    workflow.persistence.restore_output = lambda path: True


def force(workflow: Any, rule: str) -> None:
    workflow.dag.forcerules.add(workflow.get_rule(rule))


def log_from(workflow: Any, level: int) -> None:
    """On the terminal. Snakemake's log file still gets everything, and so does the terminal under --verbose."""
    for handler in logging.getLogger("snakemake.logging").handlers:
        if handler.name == "DefaultStreamHandler" and not workflow.output_settings.verbose:
            handler.setLevel(level)


def admit(workflow: Any, admission: Admission, job_of: Callable[[str], Job]) -> None:
    scheduler, most = workflow.scheduler, 2 * workflow.cores
    select = scheduler.job_selector

    def with_torch(jobs: Any) -> dict[Any, Job]:
        keyed = {job: job_of(key) for job in jobs if (key := job.wildcards_dict.get("key"))}
        return {job: planned for job, planned in keyed.items() if planned.worker}

    def select_admitted(ready: Any) -> Any:
        heavy = with_torch(ready)
        offered = {job.key for job in admission.offer(heavy.values(), with_torch(scheduler.running).values())}
        # Choosing among hundreds of plots would take Snakemake longer than drawing one.
        light = sorted((job for job in ready if job not in heavy), key=lambda job: -job.priority)[:most]
        return select([*(job for job, planned in heavy.items() if planned.key in offered), *light])

    scheduler.job_selector = select_admitted
