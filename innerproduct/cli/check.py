"""Check the values in an article where they are written, and on request rewrite those that differ."""

import os
import shutil
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from innerproduct.base.errors import UserError, listing
from innerproduct.base.files import replacing
from innerproduct.base.paths import CACHE
from innerproduct.base.terminal import say, say_refusal
from innerproduct.claims import load
from innerproduct.claims.fix import Rewritten, rewrite, sentence
from innerproduct.claims.judge import judge, nearest_names
from innerproduct.claims.load import Claim
from innerproduct.claims.markdown import Finder, Mark
from innerproduct.claims.needs import COMPARISONS, needs_of_claims
from innerproduct.config.article import read_article
from innerproduct.config.settings import Settings, current_config, own_config
from innerproduct.pipeline.partial import measure, numbers_so_far
from innerproduct.pipeline.setup import Setup
from innerproduct.results.numbers import tally_sentence
from innerproduct.results.stored import DIFFERS, NOT_RUN, REPRODUCED, Judgement, Measurements
from innerproduct.text import shortened, visible

REWRITTEN, MISTAKEN = "rewritten", "mistaken"


@dataclass(frozen=True)
class Checked:
    file: Path
    claims: list[Claim]
    text: str = ""
    marks: list[Mark] | None = None  # None for a YAML file


def check(files: list[Path], fix: bool, configfile: list[Path]) -> int:
    settings = current_config(configfile)
    article = read_article(settings.report)
    files = files or [*settings.own_claims, *([article.file] if article else [])]
    _name_config(settings, files, must_be_sure=fix and not configfile and "INNERPRODUCT_CONFIG" not in os.environ)
    setup, tally = Setup(settings, partial=True), Counter[str]()
    finder = load.finder_for([entry.name for entry in settings.models])
    read = _read(files, finder, tally)
    mistakes = {}
    for claim in (claim for checked in read for claim in checked.claims):
        try:
            load.check_claim(claim, setup.steps)
        except UserError as error:
            mistakes[claim.origin, claim.id] = str(error)
    sound = [claim for checked in read for claim in checked.claims if (claim.origin, claim.id) not in mistakes]
    for note in load.check_claims(sound, setup.steps):
        say(f"Note: {note}")
    numbers = _measure_for(sound, setup) if sound else None

    for checked in read:
        judged: dict[int, Judgement] = {}
        for index, claim in enumerate(checked.claims):
            if mistake := mistakes.get((claim.origin, claim.id)):
                _refuse(mistake, tally)
                continue
            assert numbers is not None
            try:
                judged[index] = judge(claim, numbers, setup.steps)
            except UserError as error:
                _refuse(str(error) + (nearest_names(claim, numbers) if tally[MISTAKEN] < 5 else ""), tally)
        _report(checked, judged, _fix(checked, judged, finder) if fix else Rewritten("", {}, {}), tally)
    ending = f", {tally[REWRITTEN]} rewritten" * fix + f", {tally[MISTAKEN]} with a mistake" * bool(tally[MISTAKEN])
    print(tally_sentence(tally) + ending)
    return 2 if tally[MISTAKEN] else int(bool(tally[DIFFERS] or tally[NOT_RUN]))


def _name_config(settings: Settings, articles: list[Path], must_be_sure: bool) -> None:
    """The same name means another number under another config, and --fix would write that one."""
    here = own_config()
    used = settings.files or here
    others = [file for file in here if [file.resolve()] != [config.resolve() for config in used]]
    if not used:
        folders = [folder for article in articles for folder in article.resolve().parents if os.access(folder, os.R_OK)]
        # Above this folder, a config.yaml may be another program's.
        ours = [folder for folder in folders if folder not in Path.cwd().parents or (folder / CACHE).is_dir()]
        others = [file for folder in ours for file in own_config(folder)]
    named = ", ".join(map(str, used)) or "the built-in one, as this folder has no config.yaml"
    print(visible(f"Config: {named}" + (f" (not {others[0]})" if others and others[0] not in used else "")), flush=True)
    if others and must_be_sure:
        origin, option = (f"the last run here used {named}", "") if used else ("this folder has no config", "-d or ")
        raise UserError(f"{origin}, and there is also {others[0]}. Say which is meant with {option}--configfile.")


def _read(files: list[Path], finder: Finder, tally: Counter[str]) -> list[Checked]:
    if not files:
        raise UserError("the config lists no `claims`, and no article. Name the file to check.")
    read: dict[Path, Checked] = {}
    for named in files:
        parts = load.with_includes(named)
        for file in (file for file in parts if file.resolve() not in read):
            read[file.resolve()] = _read_file(file, finder)
        if not any(read[file.resolve()].claims for file in parts):
            _refuse(str(load.no_claims(named)), tally)
    return list(read.values())


def _read_file(file: Path, finder: Finder) -> Checked:
    if file.suffix.lower() in (".yaml", ".yml"):
        return Checked(file, load.read_claims(file))
    text = load.article_text(file)
    marks = finder.find(text)
    if marks.examples:
        say(f"Note: code shows an example of a claim in {file}, line {listing(map(str, marks.examples), 12)}.")
    return Checked(file, load.claims_of(file, marks.claims), text, marks.claims)


def _refuse(message: str, tally: Counter[str]) -> None:
    tally[MISTAKEN] += 1
    say_refusal(message)


def _measure_for(claims: list[Claim], setup: Setup) -> Measurements:
    plan, needed = setup.plan(writes=True), needs_of_claims(claims).includes
    contents = plan.contents
    entries = [entry for name, steps in contents.results.items() for step, entry in steps.items() if needed(step, name)]
    entries += [entry for step, entry in contents.foundations.items() if needed(step, None)]
    entries += [entry for _, _, entry in contents.comparisons if entry and needed(COMPARISONS, None)]
    measure(list(dict.fromkeys(entries)), setup.settings.files)
    return numbers_so_far(plan)


def _fix(checked: Checked, judged: dict[int, Judgement], finder: Finder) -> Rewritten:
    file = checked.file
    right = {index: judgement["measured"] for index, judgement in judged.items() if judgement["verdict"] == DIFFERS}
    if checked.marks is None or not load.is_markdown(file):
        return Rewritten(checked.text, {}, dict.fromkeys(right, "only Markdown is rewritten"))
    if not os.access(file, os.W_OK):
        return Rewritten(checked.text, {}, dict.fromkeys(right, "the file is read-only"))
    rewritten = rewrite(checked.text, checked.marks, right, finder)
    if rewritten.marks:
        if load.article_text(file) != checked.text:
            raise UserError(f"{file} changed while it was being checked, so it is left as it is. Check it again.")
        with replacing(file.resolve()) as temporary:
            temporary.write_bytes(rewritten.text.encode())
            shutil.copymode(file, temporary)
    return rewritten


def _report(checked: Checked, judged: dict[int, Judgement], rewritten: Rewritten, tally: Counter[str]) -> None:
    values = {index: mark.value for index, mark in rewritten.marks.items() if mark.value}
    for index, judgement in judged.items():
        claim = checked.claims[index]
        name = f"{claim.model}: {claim.number}" if claim.model else claim.number
        tally[REWRITTEN if index in values else judgement["verdict"]] += 1
        if index in values:
            show = repr if values[index].exact else str
            print(visible(f"{claim.origin}: {show(claim.published)} is now {show(values[index].published)} ({name})"))
            if index + 1 not in values or sentence(values[index + 1]) != sentence(values[index]):
                print(visible(f"    Reread: {sentence(values[index])}"))
        elif checked.marks and not claim.understood:
            print(visible(f"{claim.origin}: not checked, because {checked.marks[index].doubt}."))
        elif judgement["verdict"] != REPRODUCED:
            by_hand = f". Rewrite it by hand, because {rewritten.left[index]}." if index in rewritten.left else ""
            print(visible(f"{claim.origin}: {_account(judgement)} ({name}){by_hand}"))
        if "caveat" in judgement:
            print(visible(f"{claim.origin}: {judgement['caveat']}."))


def _account(judgement: Judgement) -> str:
    published, measured = judgement["published"], judgement["measured"]
    if judgement["verdict"] == NOT_RUN:
        return f"printed {published}, not run, because {judgement['reason']}"
    if isinstance(measured, str):
        return f"printed {published!r}, measured {measured!r}"
    shown = {"True": "yes", "False": "no", "None": "no finite value"}.get(repr(measured), measured)
    return f"printed {published}, measured {shortened(str(judgement['shown'] or shown), 200)}"
