"""The ways in which work stops on purpose."""

import difflib
from collections.abc import Iterable


class UserError(Exception):
    """Something that the user must mend. The message names the setting or file, the cause and the mend."""


class TooLong(UserError):
    """A text has more tokens than the model reads."""


class UnevenTwin(UserError):
    """A twin has another number of tokens than its prompt."""


class DoesNotApply(Exception):
    """Raised by a step that has nothing to measure in this model. The message is the reason."""


def suggest(typed: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else lists them."""
    names = sorted(known)
    by_lower = {name.lower(): name for name in names}
    if nearest := difflib.get_close_matches(typed.lower(), by_lower, n=1, cutoff=0.5):
        return f"Did you mean {by_lower[nearest[0]]!r}?"
    return f"Choose from: {listing(names, 20)}." if names else "There is none to choose from."


def listing(names: Iterable[str], most: int = 5) -> str:
    items = list(names)
    return ", ".join(items[:most]) + (f" and {len(items) - most} more" if len(items) > most else "")


def describe(error: BaseException) -> str:
    """Another library's error in one line."""
    return f"{type(error).__name__}: {' '.join(str(error).split())[:400]}".rstrip(": ")


def check_format(origin: object, found: object, known: int) -> None:
    if found != known:
        raise UserError(f"{origin} has format {found}, and this release reads {known}. Upgrade innerproduct.")
