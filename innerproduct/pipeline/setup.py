"""Everything that comes before the first job: check the settings, resolve the models, and plan."""

from pathlib import Path

from innerproduct.base.errors import UserError, suggest
from innerproduct.base.files import read_memo, to_json, write
from innerproduct.base.paths import CACHE, layered
from innerproduct.base.terminal import say
from innerproduct.claims.export import check_exports
from innerproduct.claims.load import Claim, architecture_files, check_claims, claims_files, read_all
from innerproduct.claims.needs import DERIVED, needs_of_claims, needs_of_exports, needs_of_keys
from innerproduct.config.article import Article, article_files, read_article
from innerproduct.config.cases import read_cases
from innerproduct.config.citation import read_citation
from innerproduct.config.settings import Settings
from innerproduct.config.steps import Step, choose_steps, find_steps
from innerproduct.pipeline.device import choose_device, choose_threads
from innerproduct.pipeline.jobs import Machine
from innerproduct.pipeline.keys import Files
from innerproduct.pipeline.plan import Plan
from innerproduct.pipeline.planner import Planner, Wanted
from innerproduct.pipeline.series import check_track, resolve_models
from innerproduct.sources.resolve import Resolver
from innerproduct.sources.source import SHAPES_ONLY

# What Snakemake, the fork servers and the workers without torch take, beside the workers that hold a model.
OTHER_PROCESSES = 500_000_000
# For `prune`: each model's keys when it could last be had.
LAST_KEYS = CACHE / "models.json"


class Setup:
    """Making one finds the mistakes that can be found without a model."""

    def __init__(self, settings: Settings, partial: bool = False) -> None:
        """With `partial`, only steps will be run, so the config's claims, exports and article are not read."""
        self.settings = settings
        self.steps: dict[str, Step] = find_steps()
        names = [entry.name for entry in settings.models]
        settings.check_inputs(self.steps.values())
        if "cases" not in settings.foreign_inputs:
            read_cases(settings.inputs["cases"])
        for entry in settings.models:
            choose_steps(f"model {entry.series or entry.name!r}", entry.steps, self.steps)
        check_track(settings, self.steps)
        article = None if partial else read_article(settings.report)
        self._article_files = article_files(settings.report) if article else []
        self._claims_files = [] if partial else claims_files(settings.own_claims, names, article)
        claims, export = read_all(self._claims_files, names), {} if partial else settings.export
        self._architectures = architecture_files(claims)
        for note in [*check_claims(claims, self.steps), *check_exports(export, names)]:
            say(f"Note: {note}")
        self._wanted = self._needed_by(article, claims) if article else None
        report = settings.report
        read_citation(report)
        chapters = {file.stem for folder in layered("templates") for file in folder.glob("chapters/*.md")}
        for chapter in set(report["chapters"]) - chapters:
            raise UserError(f"report.chapters names {chapter!r}, which is not a chapter. {suggest(chapter, chapters)}")
        if "fonts" in report and not Path(report["fonts"]).expanduser().is_dir():
            raise UserError(f"report.fonts is {report['fonts']!r}, which is not a folder. Name a folder of font files.")

    def _needed_by(self, article: Article, claims: list[Claim]) -> Wanted:
        """Only an article needs Jinja and Pandoc this early."""
        from innerproduct.report.article import pandoc, template

        pandoc.version()  # so that its absence is told before any work
        named = template.steps_named(article, {*self.steps, *DERIVED})
        needs = needs_of_keys({"checkpoint", *named}) | needs_of_claims(claims) | needs_of_exports(self.settings.export)
        return needs.includes

    def plan(self, writes: bool, local: bool = True, names_absent: bool = True) -> Plan:
        """Without `writes`, no weights are downloaded and nothing in the working directory changes.

        Without `local`, the jobs are for a cluster, where each has the threads that it asks for.
        """
        settings = self.settings
        memory = settings.memory and max(settings.memory - OTHER_PROCESSES, settings.memory // 4)
        threads = choose_threads(settings.threads) if local else settings.threads
        machine = Machine(choose_device(settings.device, remember=writes), threads, memory)
        resolver = Resolver(settings.inputs, loads_here=local and writes, memory=memory)
        files = Files(resolver.hashes, self.steps)
        try:
            compared = {name for pair in settings.compare for name in pair}
            sources = resolve_models(resolver, settings.models, compared, writes)
            plan = Planner(settings, self.steps, sources, machine, files, self._wanted).make(
                self._claims_files, self._architectures, self._article_files
            )
        finally:
            if writes:
                resolver.hashes.save()
                files.save()
        if writes:
            resolver.lock.save()
            _remember_keys(plan)
        for entry, source in zip(settings.models, sources, strict=True):
            if source.reason and names_absent and not entry.found:  # those are named with the run's findings
                left = "only its shapes are measured" if source.status == SHAPES_ONLY else "it is left out"
                say(f"{source.name} could not be fetched, so {left}: {source.reason}")
            for note in source.notes:
                say(f"{source.name}: {note}")
        return plan


def _remember_keys(plan: Plan) -> None:
    before = read_memo(LAST_KEYS)
    absent = {name for name, source in plan.sources.items() if source.reason}
    keys: dict[str, list[str]] = {name: [] for name in plan.sources if name not in absent}
    for job in plan.jobs.values():
        for name in keys.keys() & job.models:
            keys[name].append(job.key)
    if before | keys != before:
        write(LAST_KEYS, to_json(before | keys))
