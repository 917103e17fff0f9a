"""Check the values in an article where they are written, and on request rewrite those that differ."""

import shutil
from pathlib import Path
from typing import Any

from innerproduct.base.errors import UserError, listing
from innerproduct.base.files import replacing
from innerproduct.base.terminal import say
from innerproduct.claims.judge import DIFFERS, NOT_RUN, REPRODUCED, judge_each
from innerproduct.claims.load import ROOTS, Claim, article_text, read_article
from innerproduct.claims.markdown import Marked, passed_over, sentence_at
from innerproduct.claims.validate import check_claims
from innerproduct.config.settings import current_config, own_config
from innerproduct.pipeline.partial import measure, numbers_so_far
from innerproduct.pipeline.setup import Setup
from innerproduct.results.numbers import Numbers, split_path, tally_sentence
from innerproduct.text import visible

# These are worked out from the results of many steps.
DERIVED = {"identical_weights", "source", "moved", "numbers_moved", "numbers_compared"}


def check(files: list[Path], fix: bool, configfile: list[Path]) -> int:
    setup = Setup(current_config(configfile))
    models = [entry.name for entry in setup.settings.models]
    texts = {file: article_text(file) for file in files}
    marked = {file: read_article(file, text, models) for file, text in texts.items()}
    claims = [claim for pairs in marked.values() for claim, _ in pairs]
    if not (setup.settings.files or own_config()) and any(claim.model not in (None, *models) for claim in claims):
        say("Note: this folder has no config.yaml, so the default models are used. Name your folder with -d.")
    for note in check_claims(claims, setup.steps):
        say(f"Note: {note}")
    for file, pairs in marked.items():
        if lines := passed_over(texts[file], [one for _, one in pairs], {*models, *ROOTS}):
            say(f"Not checked, as the comment is in code or mistyped: {file}, line {listing(map(str, lines), 12)}.")
    numbers = _measure_for(claims, setup)
    judged = {file: judge_each([claim for claim, _ in pairs], numbers, setup.steps) for file, pairs in marked.items()}

    tally, fixed = dict.fromkeys((REPRODUCED, DIFFERS, NOT_RUN), 0), 0
    for file, pairs in marked.items():
        text, mended = _mend(file, texts[file], pairs, judged[file], numbers, setup) if fix else (texts[file], {})
        if mended:
            _write(file, texts[file], text)
        sentences = {place: sentence_at(text, one.place) for place, one in mended.items()}
        for place, ((claim, _), outcome) in enumerate(zip(pairs, judged[file], strict=True)):
            if place in mended:
                show = repr if mended[place].value.quoted else str
                change = f"{show(claim.published)} is now {show(mended[place].text)}"
                print(visible(f"{claim.origin}: {change} ({_name(claim)})"))
                if sentences[place] != sentences.get(place + 1):
                    print(visible(f"    Reread: {sentences[place]}"))
            elif outcome["verdict"] != REPRODUCED:
                by_hand = ". Rewrite it by hand." if fix and outcome["verdict"] == DIFFERS else ""
                print(visible(f"{claim.origin}: {_account(claim, outcome)} ({_name(claim)}){by_hand}"))
            tally[outcome["verdict"]] += place not in mended
        fixed += len(mended)
    print(tally_sentence(tally) + (f", {fixed} rewritten" if fix else ""))
    return int(bool(tally[DIFFERS] or tally[NOT_RUN]))


def _measure_for(claims: list[Claim], setup: Setup) -> Numbers:
    """A claim that leads into what is not yet measured names the entry that it needs."""
    plan = setup.plan(writes=True)
    entries = plan.contents.entries()
    if any(part["key"] in DERIVED for claim in claims for part in split_path(claim.number)):
        measure(entries, setup.settings.files)
    while True:
        numbers = numbers_so_far(plan)
        reasons = " ".join(outcome["reason"] or "" for outcome in judge_each(claims, numbers, setup.steps))
        if not (needed := [entry for entry in entries if entry in reasons and not Path(entry).exists()]):
            return numbers
        measure(needed, setup.settings.files)


def _mend(
    file: Path, text: str, pairs: list[tuple[Claim, Marked]], judged: list[Any], numbers: Numbers, setup: Setup
) -> tuple[str, dict[int, Marked]]:
    """The new text, and each rewritten value by its place. One that would not read back as reproduced is left."""
    wrong = {place: outcome["measured"] for place, outcome in enumerate(judged) if outcome["verdict"] == DIFFERS}
    values = {place: edits for place, one in wrong.items() if (edits := pairs[place][1].edits(one))}
    while values:
        pieces, done = [], 0
        for start, end, new in sorted({edit for edits in values.values() for edit in edits}):
            pieces += [text[done:start], new]
            done = end
        new_text = "".join(pieces) + text[done:]
        try:
            again = read_article(file, new_text, numbers["models"])
            outcomes = judge_each([claim for claim, _ in again], numbers, setup.steps)
        except UserError:
            again = []
        if len(again) == len(pairs) and all(outcomes[place]["verdict"] == REPRODUCED for place in values):
            return new_text, {place: again[place][1] for place in values}
        unsound = [place for place in values if len(again) == len(pairs) and outcomes[place]["verdict"] != REPRODUCED]
        for place in unsound or [place for place in values if isinstance(wrong[place], str)] or list(values):
            del values[place]
    return text, {}


def _write(file: Path, before: str, text: str) -> None:
    if article_text(file) != before:
        raise UserError(f"{file} changed while it was being checked, so it is left as it is. Check it again.")
    with replacing(file.resolve()) as temporary:
        temporary.write_bytes(text.encode())
        shutil.copymode(file, temporary)


def _name(claim: Claim) -> str:
    return f"{claim.model}: {claim.number}" if claim.model else claim.number


def _account(claim: Claim, outcome: dict[str, Any]) -> str:
    measured = outcome["measured"]
    if outcome["verdict"] == NOT_RUN:
        return f"printed {claim.published}, not run, because {outcome['reason']}"
    if isinstance(measured, str):
        return f"printed {claim.published!r}, measured {measured!r}"
    shown = {"True": "yes", "False": "no", "None": "no finite value"}.get(repr(measured), measured)
    return f"printed {claim.published}, measured {outcome['shown'] or shown}"
