"""What a run prints: a line for each job, then where the report is, or what the user must mend."""

import logging
import os
from collections.abc import Callable

from innerproduct.base.files import read_memo
from innerproduct.base.paths import CACHE, RESULTS
from innerproduct.base.terminal import say, say_refusal  # noqa: F401
from innerproduct.pipeline.publishing import RECEIPT
from innerproduct.text import shortened

# Snakemake's account of each job, in cache paths that tell a reader nothing. Its log file still has them.
CHATTER_EVENTS = {"job_info", "group_info", "job_finished", "progress", "resources_info", "workflow_started"}
CHATTER = ("Select jobs", "Execute ", "Using shell", "Assuming unrestricted", "host: ", "Group jobs: ", "Complete log")
# Set by `verify`, whose run judges no claims and is then thrown away.
RERUNNING = "INNERPRODUCT_RERUNNING"


def say_outcome() -> None:
    receipt = read_memo(RECEIPT)
    for line in receipt.get("failed", []):
        say(f"Error: {line}")
    if receipt.get("failed"):
        say(f"The report shows what failed, and the next run tries it again. Details are in {CACHE / 'logs'}.")
    if os.environ.get(RERUNNING):
        return
    for lead, key in (("Not run", "not_run"), ("Differs", "differing")):
        for line in receipt.get(key, [])[:10]:
            say(f"{lead}: {shortened(line, 200)}")
    say(f"Report: {(RESULTS / 'report.html').absolute()} (and report.pdf)\nClaims: {receipt.get('tally')}")


def quieten_snakemake(is_refused: Callable[[], bool]) -> None:
    """Once the user has something to mend, Snakemake's own account of the failure, a traceback, is left out too."""

    def worth_showing(record: logging.LogRecord) -> bool:
        chatter = str(getattr(record, "event", "")) in CHATTER_EVENTS or str(record.msg).startswith(CHATTER)
        return not chatter and not is_refused()

    for handler in logging.getLogger("snakemake.logging").handlers:
        if handler.name == "DefaultStreamHandler":
            handler.addFilter(worth_showing)
