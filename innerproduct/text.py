"""Make any text safe to look at: nothing invisible, nothing that reorders or breaks a line."""

import re
import unicodedata
from collections.abc import Container

MARKS = {"\n": "⏎", "\t": "⇥"}
SPACE = "␣"
UNSEEN = {"Cc", "Cf", "Cs", "Co", "Cn", "Zl", "Zp", "Zs"}
# Selectors and fillers that Unicode files under letters or marks, though they draw nothing.
BLANKS = re.compile("[\u034f\u115f\u1160\u2800\u3164\uffa0\ufe00-\ufe0f\U000e0100-\U000e01ef]")


def visible(text: str, drawable: Container[int] | None = None) -> str:
    """Control characters, and any that the fonts cannot draw, become [U+XXXX]."""
    if text.isascii() and text.isprintable():
        return text
    return "".join(_visible_character(character, drawable) for character in text)


def _visible_character(character: str, drawable: Container[int] | None) -> str:
    if character in MARKS:
        return MARKS[character]
    unseen = character != " " and (unicodedata.category(character) in UNSEEN or BLANKS.match(character))
    if unseen or (drawable is not None and ord(character) not in drawable):
        return f"[U+{ord(character):04X}]"
    return character


def visible_token(text: str) -> str:
    """In a token every space counts, so each one is drawn."""
    return visible(text).replace(" ", SPACE) if text else "∅"


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def spreadsheet_safe(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running a cell as a formula."""
    shown = visible(text)
    return f"'{shown}" if shown.lstrip().startswith(("=", "+", "-", "@")) else shown


def dtype_name(dtype: object) -> str:
    return str(dtype).removeprefix("torch.")
