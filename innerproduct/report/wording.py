"""Phrases that are kept in YAML beside the templates: the glossary, and what each number's name means."""

import re

import yaml

from innerproduct.base.errors import UserError
from innerproduct.base.paths import layered
from innerproduct.results.numbers import QUOTED, split_path
from innerproduct.text import visible_token

PLUS = re.compile(rf'((?:{QUOTED}|[^"])*?) \+ (.*)')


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
    """A phrase is found by the name with each [...] emptied. number-words.yaml explains {0} and {#0}."""
    if added := PLUS.fullmatch(number):
        return f"{in_words(added[1], phrases)}, plus {in_words(added[2], phrases)}"
    pattern, chosen, plain = "", [], []
    for part in split_path(number):
        key = part["key"] or (part["name"] and part["name"][1:-1])
        if not key:
            value = part["index"] or (part["value"] or "each").removeprefix('"').removesuffix('"')
            chosen.append(visible_token(value) if value != value.strip() else value)
        pattern += f".{key}" if key else "[]"
        plain.append(key.replace("_", " ") if key else chosen[-1])
    phrase = phrases.get(pattern.removeprefix(".").removeprefix("foundations."))
    if phrase is None:
        return " › ".join(plain)

    def fill(found: re.Match[str]) -> str:
        value = chosen[int(found[2])] if int(found[2]) < len(chosen) else found[0]
        return str(int(value) + 1) if found[1] and value.isdecimal() else value

    return re.sub(r"\{(#?)(\d)\}", fill, phrase)
