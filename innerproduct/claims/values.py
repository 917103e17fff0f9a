"""The value that ends a piece of Markdown, as a reader sees it, and where each of its characters is written."""

import difflib
import html
import re
from contextlib import suppress
from dataclasses import dataclass

from innerproduct.base.errors import UserError
from innerproduct.claims.notation import NUMBER
from innerproduct.claims.printed import read_all_numbers

BREAK, COMMENT = "\0", "\1"  # stand for markup that parts two things
LINK_END = r"\]\((?:[^()\n]|\([^()\n]*\))*\)|\]\{[^{}]*\}|\]\[(?!\^)[^\[\]]*\]"
NOTE = r"\[\^[^\[\]]*\]|\^\[[^\[\]]*\]|\s*\[-?@[^\[\]]*\]"  # a footnote or a citation
# What may stand between a value and its comment: the end of emphasis, of a formula, of a tag or of a link.
CLOSING = re.compile(rf"(?:\*{{1,3}}|_{{1,3}}|~~|==|\$|\\[)\]]|</\w+>|<!--(?:(?!<!--).)*-->|{LINK_END}|{NOTE})\Z")
CODE = re.compile(r"(?<!`)(?P<ticks>`+)(?P<inner>(?:(?!(?P=ticks)).)+)(?P=ticks)\Z", re.DOTALL)
IN_QUOTES = re.compile(
    r"""(?:"(?P<a>(?:[^"\\\n]|\\.)*)"|“(?P<b>[^“”\n]*)”|‘(?P<c>[^‘’\n]*)’|(?<!\w)'(?P<d>[^'\n]*)')\Z"""
)
LIST = re.compile(r"[(\[](?:[^()\[\]]|[(\[][^()\[\]]*[)\]])*[)\]]\Z")
SYMBOLS = {
    **{r"\times": "×", r"\cdot": "·", r"\approx": "≈", r"\sim": "~", r"\gt": ">", r"\lt": "<", r"^\circ": "°"},
    **{r"\ge": "≥", r"\geq": "≥", r"\le": "≤", r"\leq": "≤", r"\,": " ", r"\;": " ", "<sup>": "^"},
    **{"---": "—", "--": "–"},
}
MARKUP = re.compile(
    rf"(?P<symbol>(?:{'|'.join(map(re.escape, SYMBOLS))})(?:(?<![a-z-])|(?![a-z>])|(?<=-)(?!>)))|(?P<entity>&#?\w+;)"
    # Between two digits, a star or a tag is no emphasis: 2*3 is not 23.
    r"|(?P<comment><!--.*?-->)|(?P<parting>(?<=[0-9])(?:[*$\[\]{}]|</?\w+>)+(?=[0-9])|[-=]>"
    r"|</?(?!(?:[biua]|em|strong|span|mark|sup)\b)[a-z]\w*(?:\s[^<>]*)?/?>)"
    rf"|(?P<unseen>{LINK_END}|{NOTE}|</?[a-z]\w*(?:\s[^<>]*)?>|\\(?:math|text)[a-z]*|\\[()\[\]]|\\(?=\W)"
    r"|~~|==|[*$\[{}]|(?<![^\W_])_+|_+(?![^\W_]))",
    re.DOTALL,
)
# A dash after another value makes a range. A number after ^ or a digit's mark is only a part of one.
LAST_NUMBER = re.compile(
    rf"(?<![0-9A-Za-zÀ-ž.^])(?<![0-9],)(?<!\^[-−–+])(?!(?<=[%°{COMMENT}])[-−–])(?:{NUMBER.pattern})\Z"
)
LAST_WORD = re.compile(r"␣*[^\W_]+(?:(?:[-'’._,]|\^[-−–+]?)(?<!\D,)[^\W_]+)*\Z")
PIECES = re.compile(r"[0-9]+|[^\W\d_]+|.", re.DOTALL)


@dataclass(frozen=True, slots=True)
class Value:
    text: str
    starts: tuple[int, ...] | range  # of each character in the file
    ends: tuple[int, ...] | range
    quoted: bool = False  # so its spaces count

    def edits(self, new: str) -> list[tuple[int, int, str]] | None:
        """What to put where, so that it reads as `new` and keeps its markup. None if markup would have to go."""
        if self._is_plain(0, len(self.text)):
            return [(self.starts[0], self.ends[-1], new)]
        old, wanted, edits = PIECES.findall(self.text), PIECES.findall(new), []
        for change, a, b, c, d in difflib.SequenceMatcher(None, old, wanted).get_opcodes():
            first, last = len("".join(old[:a])), len("".join(old[:b]))
            if change == "insert" and first < len(self.text):
                edits.append((self.starts[first], self.starts[first], "".join(wanted[c:d])))
            elif change != "equal":
                if not self._is_plain(first, last):
                    return None
                edits.append((self.starts[first], self.ends[last - 1], "".join(wanted[c:d])))
        return edits

    def _is_plain(self, first: int, last: int) -> bool:
        return last > first and self.ends[last - 1] - self.starts[first] == last - first


def value_before(text: str, offset: int) -> Value | None:
    """`text` begins at `offset` in the file."""
    whole = text
    while closing := CLOSING.search(text):
        text = text[: closing.start()]
    start = 0
    if code := CODE.search(text):
        padding = code["inner"].startswith(" ") and code["inner"].endswith(" ") and not code["inner"].isspace()
        start, text = code.start("inner") + padding, text[: code.end("inner") - padding]
    if quotes := IN_QUOTES.search(text, start):
        return _as_typed(text, *quotes.span(quotes.lastgroup or ""), offset, quoted=True)
    if code:
        return _as_typed(text, start, len(text), offset, quoted=text[start] in " ␣")
    if brackets := LIST.search(text):
        is_list = _is_list(brackets[0])
        return _as_typed(text, *brackets.span(), offset) if is_list else value_before(text[:-1], offset)
    seen, starts, ends = _as_seen(whole, offset)
    value = LAST_NUMBER.search(seen := seen.rstrip(BREAK + COMMENT)) or LAST_WORD.search(seen)
    if value is None:
        return None
    part = slice(*value.span())
    return Value(value[0], tuple(starts[part]), tuple(ends[part]), "␣" in value[0])


def _as_typed(text: str, start: int, end: int, offset: int, quoted: bool = False) -> Value:
    places = range(offset + start, offset + end), range(offset + start + 1, offset + end + 1)
    return Value(text[start:end], *places, quoted)


def _is_list(brackets: str) -> bool:
    """Not (1,024), nor a remark that ends in a number."""
    if "," not in brackets or NUMBER.fullmatch(brackets[1:-1]):
        return False
    with suppress(UserError):
        return bool(read_all_numbers(brackets))
    return not LAST_NUMBER.search(brackets[:-1])


def _as_seen(text: str, offset: int) -> tuple[str, list[int], list[int]]:
    seen, starts, ends, place = "", list[int](), list[int](), 0
    for markup in [*MARKUP.finditer(text), None]:
        until = markup.start() if markup else len(text)
        seen += text[place:until]
        starts += range(offset + place, offset + until)
        ends += range(offset + place + 1, offset + until + 1)
        if markup and not markup["unseen"]:
            shown = (
                html.unescape(markup[0])
                if markup["entity"]
                else SYMBOLS.get(markup[0], COMMENT if markup["comment"] else BREAK)
            )
            seen += shown if len(shown) == 1 else BREAK
            starts.append(offset + markup.start())
            ends.append(offset + markup.end())
        place = markup.end() if markup else place
    return seen, starts, ends
