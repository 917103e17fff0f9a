"""From the stored results to numbers.json and the report, in a worker."""

from pathlib import Path
from typing import Any

from innerproduct.pipeline.cache import load, load_folders
from innerproduct.results.collecting import Contents
from innerproduct.results.outcome import Outcome


def collect(contents: Contents) -> Outcome:
    return Outcome(contents.collect(load))


def judge(collected: str, files: list[Path], reads: dict[str, list[str]], export: dict[str, Any]) -> Outcome:
    from innerproduct.claims.ledger import judge_all

    return judge_all(load(collected).numbers, files, reads, export)


def render(numbers: str, layout: dict[str, list[str]], settings: dict[str, Any]) -> Outcome:
    from innerproduct.report.building import build_report

    return Outcome(files=build_report(load(numbers).numbers, load_folders(layout), settings))
