"""Numbers without a report: measure only what is asked for, into the same cache."""

import os
import subprocess
import sys
from collections.abc import Collection
from pathlib import Path

from innerproduct.base.errors import UserError
from innerproduct.base.paths import snakemake
from innerproduct.pipeline.cache import load
from innerproduct.pipeline.plan import Plan
from innerproduct.pipeline.run import PARTIAL, UNPUBLISHED
from innerproduct.results.outcome import Outcome
from innerproduct.results.stored import Measurements


def measure(entries: Collection[str], config_files: list[Path]) -> None:
    if missing := [entry for entry in entries if not Path(entry).exists()]:
        options = ["--cores", "4", *(["--configfile", *map(str, config_files)] if config_files else [])]
        environment = {**os.environ, UNPUBLISHED: "1", PARTIAL: "1"}
        subprocess.run([*snakemake(), *missing, *options], env=environment, stdout=sys.stderr, check=False)
        if not all(Path(entry).exists() for entry in missing):
            raise UserError("the models could not be measured; the cause is shown above.")


def numbers_so_far(plan: Plan) -> Measurements:
    """What is not measured yet reads as skipped, with its entry as the reason."""
    return plan.contents.collect(lambda entry: load(entry) if Path(entry).exists() else Outcome(skipped=entry))
