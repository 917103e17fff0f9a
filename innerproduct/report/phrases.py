"""Phrases that are kept in YAML beside the templates: the glossary, and what each number's name means."""

import re

import yaml

from innerproduct.base.errors import UserError
from innerproduct.base.paths import layered
from innerproduct.results.numbers import QUOTED, split_path
from innerproduct.text import visible_token

PLUS = re.compile(rf'((?:{QUOTED}|[^"])*?) \+ (.*)')
BLANK = re.compile(r"\{[#@]?\d\}")


def read_phrases(name: str) -> dict[str, str]:
    """The user's file of this name adds to the shipped one."""
    phrases: dict[str, str] = {}
    for file in (folder / name for folder in reversed(layered("templates")) if (folder / name).is_file()):
        try:
            phrases |= {key: str(text) for key, text in yaml.load(file.read_bytes(), yaml.BaseLoader).items()}
        except (yaml.YAMLError, AttributeError):
            raise UserError(f"{file} must hold lines of the form `term: definition`. Mend the file.") from None
    return phrases


def in_words(number: str, phrases: dict[str, str]) -> str:
    """A phrase is found by the name with each [...] emptied. number-words.yaml explains {0}, {#0} and {@0}."""
    if added := PLUS.fullmatch(number):
        return f"{in_words(added[1], phrases)}, plus {in_words(added[2], phrases)}"
    pattern, blanks, plain = "", dict[str, str](), []
    try:
        parts = split_path(number)
    except UserError:  # a key of the author's own can hold anything
        return number
    for part in parts:
        if key := part["key"] or (part["name"] and part["name"][1:-1]):
            pattern += f".{key}"
            plain.append(key.replace("_", " "))
            continue
        value = part["index"] or (part["value"] or "each").removeprefix('"').removesuffix('"')
        plain.append(visible_token(value) if value != value.strip() else value)
        nth = pattern.count("[]")
        if not part["index"]:
            blanks[f"{{{nth}}}"] = plain[-1]
        elif value.isdecimal():
            blanks[f"{{#{nth}}}"] = str(int(value) + 1)
        if value.isdecimal():
            blanks[f"{{@{nth}}}"] = value
        pattern += "[]"
    phrase = phrases.get(pattern.removeprefix(".").removeprefix("foundations."))
    # An item that is picked by its place cannot fill the blank for its name, nor the other way round.
    if phrase is None or not set(BLANK.findall(phrase)) <= blanks.keys():
        return " › ".join(plain)
    return BLANK.sub(lambda blank: blanks[blank[0]], phrase)
