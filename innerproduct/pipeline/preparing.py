"""Everything that comes before the first job: check the config, resolve the models, and plan."""

import sys
from pathlib import Path

from innerproduct.base.errors import UserError, suggest
from innerproduct.base.paths import layered
from innerproduct.claims.export import check_exports
from innerproduct.claims.reading import check_claims_files
from innerproduct.config.schema import load_schema
from innerproduct.config.settings import Settings
from innerproduct.config.steps import Step, check_inputs, find_steps
from innerproduct.pipeline.device import choose_device
from innerproduct.pipeline.job import Job
from innerproduct.pipeline.plan import Planner
from innerproduct.sources.resolve import Resolver
from innerproduct.sources.source import SHAPES_ONLY, Source


def check_setup(config: Settings) -> dict[str, Step]:
    """The mistakes that can be found without a model."""
    steps = find_steps()
    check_inputs(config.inputs, steps, set(load_schema("config")["properties"]["inputs"]["properties"]))
    read = {name for step in steps.values() for name in step.inputs}
    check_claims_files(config.own_claims, set(steps), read)
    check_exports(config.export, [entry.name for entry in config.models])
    report = config.report
    chapters = {file.stem for folder in layered("templates") for file in folder.glob("chapters/*.md")}
    for chapter in set(report["chapters"]) - chapters:
        raise UserError(f"report.chapters names {chapter!r}, which is not a chapter. {suggest(chapter, chapters)}")
    if "fonts" in report and not Path(report["fonts"]).expanduser().is_dir():
        raise UserError(f"report.fonts is {report['fonts']!r}, which is not a folder. Name a folder of font files.")
    return steps


def prepare(
    config: Settings, steps: dict[str, Step], writes: bool, local: bool = True
) -> tuple[list[Job], list[Source]]:
    """Without `writes`, no weights are downloaded and nothing in the working directory changes."""
    device = choose_device(config.device, remember=writes)
    resolver = Resolver(config.inputs, loads_here=local)
    try:
        sources = resolver.resolve(config.models, download=writes)
    finally:
        if writes:
            resolver.hashes.save()
    if writes:
        resolver.lock.save()
    for source in sources:
        if source.reason:
            left = "only its shapes are measured" if source.status == SHAPES_ONLY else "it is left out"
            print(f"{source.name} could not be fetched, so {left}: {source.reason}", file=sys.stderr)
    return Planner(config, steps, sources, device).plan(), sources
