"""Start a run from the Snakefile. Only the main process plans; workers read its plan, and need no network."""

import atexit
import gc
import pickle
import shutil
import sys
import time
from pathlib import Path
from typing import Any

from innerproduct.base.errors import UserError
from innerproduct.base.files import read_memo, to_json, write
from innerproduct.base.paths import CACHE
from innerproduct.config.settings import LAST_CONFIG_FILES, Settings, load_config
from innerproduct.config.steps import find_steps
from innerproduct.pipeline import guard, publishing, terminal
from innerproduct.pipeline.preparing import check_setup, prepare
from innerproduct.pipeline.run import PLAN, REFUSAL, Run

STAMPS = CACHE / "publish"
# With any of these Snakemake reads the workflow and runs no job.
LOOKING_ONLY = (
    *(
        "--dag",
        "--rulegraph",
        "--filegraph",
        "--d3dag",
        "--lint",
        "--report",
        "--list",
        "--summary",
        "--detailed-summary",
    ),
    *("--unlock", "--delete-", "--cleanup-", "--print-compilation", "--containerize", "-l", "-S", "-D"),
)


def start(workflow: Any) -> Run:
    # torch and transformers bring a million objects that live to the end. Sweeping them costs seconds.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        return _start_main(workflow) if workflow.is_main_process else _start_worker(workflow)
    except UserError as error:
        terminal.say_refusal(str(error))
    except OSError as error:
        terminal.say_refusal(f"{error.filename or CACHE}: {error.strerror}. Mend that, and run again.")
    raise SystemExit(1)


def _start_main(workflow: Any) -> Run:
    config = load_config([Path(file) for file in workflow.overwrite_configfiles], workflow.config_settings.config)
    steps = check_setup(config)
    drawing = any(argument.startswith(LOOKING_ONLY) for argument in sys.argv[1:])
    writes = not drawing and not workflow.output_settings.dryrun
    if writes:
        guard.claim_folder()
        guard.clear_partial_files()
        REFUSAL.unlink(missing_ok=True)
        shutil.rmtree(STAMPS, ignore_errors=True)
    local = workflow.resource_settings.nodes is None
    jobs, sources = prepare(config, steps, writes, local)
    if drawing:
        for job in jobs:
            job.after = None  # the queue is not a flow of data
    # A run that must exit non-zero publishes again, since Snakemake calls no handler when there is nothing to do.
    current = publishing.is_published(jobs[-1].key) and read_memo(publishing.RECEIPT)["passes"]
    stamp = None if current or drawing else f"{STAMPS}/{time.time_ns()}"
    run = Run(steps, jobs, stamp, config.threads)
    if writes:
        if not current or any(argument.startswith(("-F", "-R", "-f", "--force")) for argument in sys.argv):
            write(PLAN, pickle.dumps({"jobs": jobs, "stamp": stamp, "threads": run.threads}))
        _remember_files(config)
        if local:  # the limit protects a cluster's scheduler; here its timers only slow the run and hold up its end
            run.on_planning = lambda: setattr(workflow.scheduling_settings, "max_jobs_per_timespan", None)
        run.config, run.sources = config, sources
        if not workflow.output_settings.verbose:
            terminal.quieten_snakemake(lambda: run.refusal() is not None)
        atexit.register(_say_ending, run)
    return run


def _start_worker(workflow: Any) -> Run:
    plan = pickle.loads(PLAN.read_bytes())
    run = Run(find_steps(), plan["jobs"], plan["stamp"], plan["threads"])
    # Snakemake does not pass --force-use-threads on to a group job, whose steps would then each load the model.
    run.on_planning = lambda: setattr(workflow.execution_settings, "use_threads", True)
    return run


def _remember_files(config: Settings) -> None:
    """For load.py, `update` and `prune`, which should see the config that the report saw."""
    here = Path.cwd()
    files = [str(file.relative_to(here) if file.is_relative_to(here) else file) for file in config.files]
    if read_memo(LAST_CONFIG_FILES).get("files") != files:
        write(LAST_CONFIG_FILES, to_json({"files": files}))


def _say_ending(run: Run) -> None:
    if refusal := run.refusal():
        terminal.say_refusal(refusal)
    elif read_memo(publishing.RECEIPT).get("key") == run.publishing.key:
        terminal.say_outcome()
