"""From the stored results to the figures, numbers.json and the report, in a worker that has no torch."""

from contextlib import nullcontext
from pathlib import Path

from innerproduct.base.paths import step_folder
from innerproduct.config.fields import Export, ReportSettings
from innerproduct.config.steps import Step
from innerproduct.pipeline.cache import load, load_folders
from innerproduct.pipeline.depfile import Recorder
from innerproduct.pipeline.jobs import Plot
from innerproduct.results import series
from innerproduct.results.collect import Contents
from innerproduct.results.outcome import Outcome


def draw(plot: Plot, entries: list[str]) -> Outcome:
    from innerproduct.report import figures

    outcomes = list(map(load, entries))
    results = outcomes[0].numbers
    if plot.across is not None:
        labelled = zip(plot.across, outcomes, strict=True)
        results = {label: outcome.numbers for label, outcome in labelled if outcome.reason is None}
    try:
        return figures.draw(plot.name, plot.function, results)
    except Exception:
        if plot.borrowed:
            return Outcome()
        raise


def collect(contents: Contents) -> Outcome:
    numbers = contents.collect(load)
    return Outcome(numbers, series.tables(numbers))


def judge(collected: str, files: list[Path], steps: dict[str, Step], export: dict[str, Export]) -> Outcome:
    from innerproduct.claims.judge import judge_all

    return judge_all(load(collected).numbers, files, steps, export)


def render(numbers: str, layout: dict[str, list[str]], settings: ReportSettings) -> Outcome:
    """Its numbers name the user's templates that it read."""
    from innerproduct.report.build import build_report

    results = load(numbers).numbers
    unseen = tuple(step_folder("", model) for model in results["models"].keys() - series.followed(results))
    folders = load_folders({folder: entries for folder, entries in layout.items() if not folder.startswith(unseen)})
    recorder, own = Recorder(), Path("templates")
    with recorder.recording() if own.is_dir() else nullcontext():
        files = build_report(results, folders, settings)
    opened, real = [Path(name).absolute() for name in recorder.depfile.opened], own.resolve()
    return Outcome({"templates": [str(own / file.relative_to(real)) for file in opened if real in file.parents]}, files)
