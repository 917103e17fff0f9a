"""What each sort of job does. Imports are late, so that a job which needs no torch never loads it."""

import errno
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from innerproduct.base.errors import UserError, describe
from innerproduct.base.files import write
from innerproduct.base.paths import ROOT
from innerproduct.base.scrubbing import without_secrets
from innerproduct.pipeline.cache import load, load_folders, log_path, store
from innerproduct.pipeline.job import Job
from innerproduct.results.outcome import Outcome
from innerproduct.sources.source import Source

Entry = dict[str, Any]


def foundation(step: str, inputs: Entry) -> Outcome:
    from innerproduct.pipeline.measuring import run_step

    return run_step(step, inputs)


def measure(
    step: str, inputs: Entry, source: Source, wanted: list[str], device: str, threads: int, memory: int | None
) -> Outcome:
    from innerproduct.pipeline.measuring import run_step
    from innerproduct.pipeline.supplies import supply

    return run_step(step, inputs | supply(source, wanted, device, threads, memory))


def compare(a: Source, b: Source, request: Entry) -> Outcome:
    from innerproduct.diff.comparison import Request, compare_sources
    from innerproduct.probe.loading import release

    release()
    return compare_sources(a, b, Request(**request)).outcome()


def plot(name: str, function: str, entries: str | dict[str, str]) -> Outcome:
    from innerproduct.pipeline.drawing import draw

    if isinstance(entries, str):
        return draw(name, function, load(entries).numbers)
    outcomes = {model: load(entry) for model, entry in entries.items()}
    return draw(name, function, {model: one.numbers for model, one in outcomes.items() if one.reason is None})


def collect(**arguments: Any) -> Outcome:
    from innerproduct.results import collecting

    return Outcome(collecting.collect(load, **arguments))


def claims(collected: str, files: list[str], **arguments: Any) -> Outcome:
    from innerproduct.claims.ledger import judge_all

    return judge_all(load(collected).numbers, [Path(file) for file in files], **arguments)


def report(numbers: str, layout: dict[str, list[str]], settings: Entry) -> Outcome:
    from innerproduct.report.building import build_report

    return Outcome(files=build_report(load(numbers).numbers, load_folders(layout), settings))


# When one of these breaks, the report is still built, and shows the failure.
SURVIVABLE: dict[str, Callable[..., Outcome]] = {f.__name__: f for f in (foundation, measure, compare, plot)}
ESSENTIAL: dict[str, Callable[..., Outcome]] = {f.__name__: f for f in (collect, claims, report)}


def perform(job: Job) -> None:
    try:
        entry = (SURVIVABLE | ESSENTIAL)[job.task](**job.arguments)
    except UserError as error:
        named = f"model {job.arguments['source'].name!r}: " if "source" in job.arguments else ""
        raise UserError(f"{named}{error}") from None
    except (Exception, SystemExit) as error:
        if job.task in ESSENTIAL or getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            raise
        write(Path(log_path(job.rule, job.key)), traceback.format_exc().encode(errors="replace"))
        entry = Outcome(failed=_without_paths(describe(error)))
    store(job.path, entry)


def _without_paths(reason: str) -> str:
    """The reason goes into numbers.json, which is the same in any folder."""
    for folder in sorted({str(ROOT), str(Path.cwd()), str(Path.home()), sys.prefix} - {"/"}, key=len, reverse=True):
        reason = reason.replace(folder + "/", "")
    return without_secrets(reason.encode(errors="replace")).decode()
