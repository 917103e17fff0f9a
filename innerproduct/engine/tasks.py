"""What each sort of job does. Imports are late, so that a job which needs no torch never loads it."""

import errno
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from innerproduct.engine.job import Job, log_path, store
from innerproduct.errors import UserError, describe
from innerproduct.files import write
from innerproduct.paths import ROOT
from innerproduct.scrubbing import without_secrets
from innerproduct.sources.source import Source

Entry = dict[str, Any]


def foundation(step: str, inputs: Entry) -> Entry:
    from innerproduct.engine.measuring import run_step

    return run_step(step, inputs)


def measure(step: str, inputs: Entry, source: Entry, wanted: list[str], device: str, threads: int) -> Entry:
    from innerproduct.engine.measuring import run_step
    from innerproduct.engine.supplies import supply

    return run_step(step, inputs | supply(Source(**source), wanted, device, threads))


def record(source: Entry, reference: Entry, prompt: str, device: str, threads: int) -> Entry:
    from innerproduct.compare.recording import record_outputs
    from innerproduct.engine.supplies import supply

    model = supply(Source(**source), ["model"], device, threads)["model"]
    return record_outputs(model, Source(**source), Source(**reference), prompt)


def compare(a: Entry, b: Entry, records: list[str], prompt: str, device: str) -> Entry:
    from innerproduct.compare.comparison import compare_models
    from innerproduct.engine.measuring import entry_of
    from innerproduct.probe.loading import release

    release()
    return entry_of(compare_models(Source(**a), Source(**b), records, prompt, device))


def plot(**arguments: Any) -> Entry:
    from innerproduct.engine.drawing import draw

    return draw(**arguments)


def collect(**arguments: Any) -> Entry:
    from innerproduct.engine import collecting

    return collecting.collect(**arguments)


def claims(**arguments: Any) -> Entry:
    from innerproduct.claims.ledger import judge_all

    return judge_all(**arguments)


def report(**arguments: Any) -> Entry:
    from innerproduct.report.building import build_report

    return build_report(**arguments)


# When one of these breaks, the report is still built, and shows the failure.
SURVIVABLE: dict[str, Callable[..., Entry]] = {f.__name__: f for f in (foundation, measure, record, compare, plot)}
ESSENTIAL: dict[str, Callable[..., Entry]] = {f.__name__: f for f in (collect, claims, report)}


def perform(job: Job) -> None:
    try:
        entry = (SURVIVABLE | ESSENTIAL)[job.task](**job.arguments)
    except UserError as error:
        named = f"model {job.arguments['source']['name']!r}: " if "source" in job.arguments else ""
        raise UserError(f"{named}{error}") from None
    except (Exception, SystemExit) as error:
        if job.task in ESSENTIAL or getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            raise
        write(Path(log_path(job.rule, job.key)), traceback.format_exc().encode(errors="replace"))
        entry = {"failed": _without_paths(describe(error)), **({"figures": False} if job.task == "plot" else {})}
    store(job, entry)


def _without_paths(reason: str) -> str:
    """The reason goes into numbers.json, which is the same in any folder."""
    for folder in sorted({str(ROOT), str(Path.cwd()), str(Path.home()), sys.prefix} - {"/"}, key=len, reverse=True):
        reason = reason.replace(folder + "/", "")
    return without_secrets(reason.encode(errors="replace")).decode()
