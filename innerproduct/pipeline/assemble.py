"""From the stored results to numbers.json and the report, in a worker."""

from pathlib import Path
from typing import Any

from innerproduct.config.steps import Step
from innerproduct.pipeline.cache import load, load_folders
from innerproduct.results.collect import Contents
from innerproduct.results.outcome import Outcome


def collect(contents: Contents) -> Outcome:
    return Outcome(contents.collect(load))


def judge(collected: str, files: list[Path], steps: dict[str, Step], export: dict[str, Any]) -> Outcome:
    from innerproduct.claims.judge import judge_all

    return judge_all(load(collected).numbers, files, steps, export)


def render(numbers: str, layout: dict[str, list[str]], settings: dict[str, Any]) -> Outcome:
    from innerproduct.report.build import build_report

    return Outcome(files=build_report(load(numbers).numbers, load_folders(layout), settings))
