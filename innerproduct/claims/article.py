"""Claims where they are written: in Markdown, a value with a comment straight after it that names its number."""

import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from innerproduct.base.errors import UserError
from innerproduct.claims.notation import BOUNDS, NUMBER, read_number
from innerproduct.claims.printed import TRUTHS, as_published
from innerproduct.results.numbers import QUOTED

ENDINGS = (".md", ".qmd", ".markdown", ".rmd")
LINE_END = re.compile(r"\r\n|\r|\n")
CODE_OR_COMMENT = re.compile(r"\\.|(?<!`)(?P<ticks>`+)(?!`).+?(?<!`)(?P=ticks)(?!`)|<!--(?P<comment>.*?)-->", re.DOTALL)
NAME = rf"[A-Za-z_]\w*(?:\.[^.\[\]\s]+|\[(?:{QUOTED}|[^\]\"])*\])+"
COMMENT = re.compile(r"(?:(?P<model>\w[^:\[\n]*?)\s*:\s*)?(?P<number>.*)", re.DOTALL)
# What may stand between a value and its comment: the end of emphasis, of a formula, of a tag or of a link.
CLOSING = re.compile(r"(?:\*{1,3}|_{1,3}|\$|</\w+>|\]\([^()\s]*\)|\]\{[^{}]*\})\Z")
CODE = re.compile(r"(?<!`)(?P<ticks>`+)(?P<inner>(?:(?!(?P=ticks)).)+)(?P=ticks)\Z", re.DOTALL)
IN_QUOTES = re.compile(
    r"""(?:"(?P<a>(?:[^"\\\n]|\\.)*)"|“(?P<b>[^“”\n]*)”|‘(?P<c>[^‘’\n]*)’|(?<!\w)'(?P<d>[^'\n]*)')\Z"""
)
LIST = re.compile(r"[(\[](?:[^()\[\]]|[(\[][^()\[\]]*[)\]])*[)\]]\Z")
LAST_NUMBER = re.compile(rf"(?<![^\W_])(?<![0-9][.,])(?<!\.)(?:{NUMBER.pattern})\Z")
LAST_WORD = re.compile(r"␣*[^\W_]+(?:[-'’._][^\W_]+)*\Z")
SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?:\r\n|\r(?!\n)|\n)\s*(?:(?:\r\n|\r|\n)|(?=[|#]|[-*+] |\d+\. ))")
QUOTATION = re.compile(r"(?:^|(?<=\r))[ \t>]*>", re.MULTILINE)
REACH = 400


@dataclass(frozen=True)
class Marked:
    model: str | None
    number: str
    line: int
    start: int  # of the value, without its quotes
    end: int
    text: str
    quoted: bool  # so its spaces count
    drawn_spaces: bool  # as ␣

    def replacement(self, measured: Any) -> str | None:
        """None where no value would do: for a bound that is broken, or text that could be taken for markup."""
        if isinstance(measured, bool):
            words = [word for word, truth in TRUTHS.items() if truth == measured]
            word = words[self.text.lower() in ("true", "false")]
            return word.upper() if self.text.isupper() else word.capitalize() if self.text.istitle() else word
        if isinstance(measured, str):
            shown = json.dumps(measured, ensure_ascii=False)[1:-1] if self.quoted else measured.strip()
            shown = shown.replace(" ", "␣") if self.drawn_spaces else shown
            return None if re.search(r"[`*<>|$\[\]]|(?<!\w)_|_(?!\w)", shown) else shown
        is_bound = NUMBER.fullmatch(self.text) and read_number(self.text).qualifier in BOUNDS
        return None if is_bound else as_published(self.text, measured)


def find_marked(text: str, origin: str, known: Collection[str] = ()) -> list[Marked]:
    """`known` holds the names with which a comment is surely meant as a claim: the models', and numbers.json's keys."""
    found, line_starts = [], [0, *(end.end() for end in LINE_END.finditer(text)), len(text)]
    for first, last in _prose_lines(text):
        start, end = line_starts[first], line_starts[min(last, len(line_starts) - 1)]
        for comment in (one for one in CODE_OR_COMMENT.finditer(text, start, end) if one["comment"] is not None):
            parts = COMMENT.fullmatch(comment["comment"].strip())
            assert parts is not None
            model, number = parts["model"], parts["number"]
            well_formed = bool(re.fullmatch(NAME, number))
            surely = model in known if model else well_formed and re.split(r"[.\[]", number)[0] in known
            # To Markdown, a comment that was wrapped on to a new line begins a block of its own.
            opening = start if text[start : comment.start()].strip() else line_starts[max(first - 1, 0)]
            before = text[max(comment.start() - REACH, opening) : comment.start()]
            # A > that begins a line marks a quotation, and is no bound.
            value = _value_before(QUOTATION.sub(lambda marks: " " * len(marks[0]), before).rstrip())
            line = first + 1 + len(LINE_END.findall(text, start, comment.start()))
            after_number = value is not None and any(map(str.isdigit, before[value[0] : value[1]]))
            if not surely and not (well_formed and value and (before == before.rstrip() or after_number)):
                continue  # the author's own remark
            if value is None:
                raise UserError(f"{origin}:{line}: no value stands straight before the comment that names {number}.")
            offset = comment.start() - len(before)
            typed, quoted = before[value[0] : value[1]], value[2]
            place = (line, offset + value[0], offset + value[1])
            found.append(Marked(model, number, *place, _unescaped(typed, quoted), quoted, "␣" in typed))
    return found


def sentence_at(text: str, place: int) -> str:
    """Without comments. A value that has changed can make the words round it untrue."""
    before, after = (re.sub("<!--.*?-->", "", part, flags=re.DOTALL) for part in (text[:place], text[place:]))
    return " ".join((SENTENCE_END.split(before)[-1] + SENTENCE_END.split(after)[0]).split())


def _prose_lines(text: str) -> Iterator[tuple[int, int]]:
    from markdown_it import MarkdownIt

    for token in MarkdownIt("commonmark").parse(text.removeprefix("\ufeff")):
        is_code = token.type == "html_block" and re.match(r"\s*<(pre|script|style)\b", token.content, re.IGNORECASE)
        if token.type in ("inline", "html_block") and token.map and not is_code:
            yield token.map[0], token.map[1]


def _value_before(text: str) -> tuple[int, int, bool] | None:
    """Its start and end, and whether its spaces count."""
    while closing := CLOSING.search(text):
        text = text[: closing.start()]
    start = 0
    if code := CODE.search(text):
        start, text = code.start("inner"), text[: code.end("inner")]
    if quotes := IN_QUOTES.search(text, start):
        return *quotes.span(quotes.lastgroup or ""), True
    if code:
        return start, len(text), text[start] in " ␣"
    if brackets := LIST.search(text):
        is_list = "," in brackets[0] and not NUMBER.fullmatch(brackets[0][1:-1])
        return (*brackets.span(), False) if is_list else _value_before(text[:-1])
    value = LAST_NUMBER.search(text) or LAST_WORD.search(text)
    return (*value.span(), "␣" in value[0]) if value else None


def _unescaped(text: str, quoted: bool) -> str:
    try:
        return json.loads(f'"{text}"').replace("␣", " ") if quoted else text
    except ValueError:
        return text
