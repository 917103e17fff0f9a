"""Claims where they are written: in Markdown, a value with a comment straight after it that names its number."""

import bisect
import json
import re
import textwrap
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from innerproduct.base.errors import UserError
from innerproduct.claims.notation import BOUNDS, NUMBER, read_number
from innerproduct.claims.printed import TRUTHS, as_published
from innerproduct.claims.values import Value, value_before
from innerproduct.results.numbers import QUOTED

ENDINGS = (".md", ".qmd", ".markdown", ".rmd")
LINE_END = re.compile(r"\r\n|\r|\n")
CODE_OR_COMMENT = re.compile(
    r"\\.|(?<!`)(?P<ticks>`+)(?!`).+?(?<!`)(?P=ticks)(?!`)|<!--+(?P<comment>.*?)--+>", re.DOTALL
)
NAME = rf"[A-Za-z_]\w*(?:\.[^.\[\]\s]+|\[(?:{QUOTED}|[^\]\"])*\])+"
COMMENT = re.compile(r"(?:(?P<model>\w[^:\[\n]*?)\s*:\s*)?(?P<number>.*)", re.DOTALL)
FILE_OR_SITE = re.compile(r"[\w.-]+\.(?:md|qmd|py|ipynb|json|ya?ml|csv|txt|tex|bib|html|pdf|png|jpg|svg|com|org|io)")
# A footnote, a definition or an admonition: what is indented under one is its text, and no code.
HOLDS_TEXT = re.compile(r"^ {0,3}(?:\[\^[^\]]+\]:|[:~]\s|!!!|\?\?\?|===\s)", re.MULTILINE)
SENTENCE_END = re.compile(
    r"(?<=[.!?])\s+|(?<=[。！？])|(?:\r\n|\r(?!\n)|\n)\s*(?:(?:\r\n|\r|\n)|(?=[|#]|[-*+] |\d+\. ))"
)
QUOTATION = re.compile(r"(?:^|(?<=\r))[ \t>]*>", re.MULTILINE)
REACH = 400


@dataclass(frozen=True, slots=True)
class Marked:
    model: str | None
    number: str
    line: int
    place: int  # of the comment
    value: Value

    @property
    def text(self) -> str:
        try:
            return json.loads(f'"{self.value.text}"').replace("␣", " ") if self.value.quoted else self.value.text
        except ValueError:
            return self.value.text

    def edits(self, measured: Any) -> list[tuple[int, int, str]] | None:
        """None where no value would do: for a bound that is broken, or text that could be taken for markup."""
        new: str | None
        if isinstance(measured, bool):
            words = [word for word, truth in TRUTHS.items() if truth == measured]
            word = words[self.text.lower() in ("true", "false")]
            new = word.upper() if self.text.isupper() else word.capitalize() if self.text.istitle() else word
        elif isinstance(measured, str):
            new = json.dumps(measured, ensure_ascii=False)[1:-1] if self.value.quoted else measured.strip()
            new = new.replace(" ", "␣") if "␣" in self.value.text else new
            new = None if re.search(r"[`*<>|$\[\]]|(?<!\w)_|_(?!\w)", new) else new
        else:
            is_bound = NUMBER.fullmatch(self.text) and read_number(self.text).qualifier in BOUNDS
            new = None if is_bound else as_published(self.text, measured)
        return self.value.edits(new) if new else None


def find_marked(text: str, origin: str, known: Collection[str] = ()) -> list[Marked]:
    """`known` holds the names with which a comment is surely meant as a claim: the models', and numbers.json's keys."""
    found, line_starts = [], _line_starts(text)
    unquoted = QUOTATION.sub(lambda marks: " " * len(marks[0]), text)  # a > that begins a line is no bound
    for first, last in dict.fromkeys(_prose_lines(text.removeprefix("\ufeff"))):
        start, end = line_starts[first], line_starts[min(last, len(line_starts) - 1)]
        # To Markdown, a comment that was wrapped on to a new line begins a block of its own.
        opening = line_starts[max(first - 1, 0)] if unquoted[start:end].lstrip().startswith("<!--") else start
        for comment in (one for one in CODE_OR_COMMENT.finditer(unquoted, start, end) if one["comment"] is not None):
            parts = COMMENT.fullmatch(comment["comment"].strip())
            assert parts is not None
            model, number = parts["model"], parts["number"]
            well_formed = bool(re.fullmatch(NAME, number)) and not FILE_OR_SITE.fullmatch(number)
            surely = model in known if model else well_formed and re.split(r"[.\[]", number)[0] in known
            offset = max(comment.start() - REACH, opening)
            before = unquoted[offset : comment.start()]
            value = value_before(before.rstrip(), offset)
            line = bisect.bisect(line_starts, comment.start())
            after_number = value is not None and any(map(str.isdigit, value.text))
            if not surely and not (well_formed and value and (before == before.rstrip() or after_number)):
                continue  # the author's own remark
            if value is None:
                raise UserError(f"{origin}:{line}: no value stands straight before the comment that names {number}.")
            found.append(Marked(model, number, line, comment.start(), value))
    return found


def passed_over(text: str, found: list[Marked], known: Collection[str]) -> list[int]:
    """The lines with what looks like a claim and is none: it stands in code, or its comment is mistyped."""
    taken, line_starts = {one.place for one in found}, _line_starts(text)
    like = re.finditer(rf"<![-–—\s]*(?:{'|'.join(map(re.escape, known))})[\s:.]+{NAME}", text)
    return list(dict.fromkeys(bisect.bisect(line_starts, one.start()) for one in like if one.start() not in taken))


def sentence_at(text: str, place: int) -> str:
    """Without comments. A value that has changed can make the words round it untrue."""
    parts = text[max(place - 10 * REACH, 0) : place], text[place : place + 10 * REACH]
    before, after = (re.sub("<!--.*?-->", "", part, flags=re.DOTALL).lstrip("\ufeff") for part in parts)
    return " ".join((SENTENCE_END.split(before)[-1] + SENTENCE_END.split(after)[0]).split())


def _line_starts(text: str) -> list[int]:
    return [0, *(end.end() for end in LINE_END.finditer(text)), len(text)]


def _prose_lines(text: str, skipped: int = 0) -> Iterator[tuple[int, int]]:
    from markdown_it import MarkdownIt

    holder = ""
    for token in MarkdownIt("commonmark").enable("table").disable(["reference", "inline"]).parse(text):
        is_code = token.type == "html_block" and re.match(r"\s*<(pre|script|style)\b", token.content, re.IGNORECASE)
        if token.type == "code_block" and token.map and HOLDS_TEXT.search(holder):
            yield from _prose_lines(textwrap.dedent(token.content), skipped + token.map[0])
        elif token.type in ("inline", "html_block") and token.map and not is_code:
            yield skipped + token.map[0], skipped + token.map[1]
        holder = token.content if token.type == "inline" else "" if token.map else holder
