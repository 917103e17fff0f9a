"""List or search the numbers' names, with their values."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from innerproduct.base.errors import UserError, suggest
from innerproduct.claims.notation import read_number
from innerproduct.config.settings import current_config
from innerproduct.pipeline.partial import measure, numbers_so_far
from innerproduct.pipeline.setup import Setup
from innerproduct.report.phrases import in_words, read_phrases
from innerproduct.results.numbers import leaves
from innerproduct.text import shortened, visible

# Of a long list only the first items are shown, unless all are asked for.
LATE_ITEM = re.compile(r"\[(?:[5-9]|\d\d+)\]")


def names(words: list[str], model: str | None, all: bool, configfile: list[Path]) -> int:
    setup = Setup(current_config(configfile), partial=True)
    plan = setup.plan(writes=True)
    if model and model not in plan.sources:
        raise UserError(f"{model!r} is not a model in the config. {suggest(model, plan.sources)}")
    measure(list(plan.contents.results[model].values()) if model else plan.contents.entries(), setup.settings.files)
    numbers = numbers_so_far(plan)
    chosen = {name: results for name, results in numbers["models"].items() if name == (model or name)}
    found = [(f"{name}: {path}", value) for name, results in chosen.items() for path, value in leaves(results)]
    found += [] if model else leaves({key: part for key, part in numbers.items() if key != "models"})
    matching = [(name, value) for name, value in found if not any(_misses(word, name, value) for word in words)]
    if not matching:  # the report may call it something else
        phrases = read_phrases("number-words.yaml")
        worded = ((name, in_words(name.split(": ", 1)[-1], phrases), value) for name, value in found)
        matching = [
            (name, value)
            for name, phrase, value in worded
            if not any(_misses(word, f"{name} {phrase}", value) for word in words)
        ]
    shown = matching if all or len(matching) <= 50 else [entry for entry in matching if not LATE_ITEM.search(entry[0])]
    for name, value in shown:
        print(visible(f"{name} = {shortened(json.dumps(value, ensure_ascii=False), 80)}"))
    if len(shown) < len(matching):
        print(f"{len(matching) - len(shown):,} more lie further down their lists. --all shows them.")
    if not matching:
        keys = {key for name, _ in found for key in re.findall(r"[a-z_]{3,}", name)}
        print(f"No number fits. {suggest(words[-1], keys)}")
    return int(not matching)


def _misses(word: str, name: str, value: Any) -> bool:
    """A word fits a part of the name or of a text, or a number that would be printed so."""
    if word.lower() in name.lower() or (isinstance(value, str) and word.lower() in value.lower()):
        return False
    with suppress(UserError):
        return not (isinstance(value, int | float) and not isinstance(value, bool) and read_number(word).covers(value))
    return True
