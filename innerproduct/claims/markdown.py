"""Claims where they are written: in Markdown, a value with a comment straight after it that names its number."""

import bisect
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from innerproduct.claims.passages import COMMENT, Document, Passage, parse
from innerproduct.claims.quantity import REACH, NotUnderstood, Value, value_before
from innerproduct.results.numbers import QUOTED

NAME = rf"[A-Za-z_]\w*(?:\.[^.\[\]\s]+|\[(?:{QUOTED}|[^\]\"])*\])+"
CLAIM = re.compile(rf"(?:(?P<model>\w[^:\[\n]*?)\s*:\s*)?(?P<number>{NAME}|\w+)")
FILE_OR_SITE = re.compile(r"[\w.-]+\.(?:md|qmd|py|ipynb|json|ya?ml|csv|txt|tex|bib|html|pdf|png|jpg|svg|com|org|io)\b")
# A comment, or what an editor or a slip has made of one: <!— x —>, &lt;!-- x, <-- x, <!-- x ->.
LIKE_A_COMMENT = re.compile(r"(?:<|&lt;)\\?(?:!\s?[-–—\\]*|[-–—]{2,}|[–—])(?=(?P<body>[^>]{0,200}))")
MISTYPED = "the comment is not of the form <!-- model: step.number -->"
HIDDEN = "Markdown does not read it as a comment in the text: it is mistyped, or it lies in code or in a link's address"


@dataclass(frozen=True, slots=True)
class Mark:
    """A comment that looks like a claim. It has a value, or else a `doubt` that says why it cannot be judged."""

    line: int
    place: int
    model: str | None = None
    number: str = ""
    value: Value | None = None
    doubt: str | None = None
    headings: str | None = None  # of its column and row, in a table


@dataclass(frozen=True)
class Marks:
    claims: list[Mark]
    examples: list[int]  # the lines where code shows a claim


class Finder:
    """Tells a claim from the author's own remark by the names in it."""

    def __init__(self, models: Collection[str], keys: Collection[str]) -> None:
        """`keys` are those with which a number's name can begin."""
        model, key = ("|".join(map(re.escape, names)) or "(?!)" for names in (models, keys))
        name = rf"(?!{FILE_OR_SITE.pattern})(?:{key})\s?[.\[]\s?[\w\"*]"
        by_model, by_name = rf"(?:{model})(?:\s*[:：]|\W+{NAME})", rf"(?:\S+\s+){{0,2}}?(?:\S*?\W)?{name}"
        self._surely = re.compile(rf"\W*+(?:{by_model}|{by_name})", re.IGNORECASE)
        self._anywhere = re.compile(rf"(?<![\w-])(?:{model})\s*:\s*{name}")

    def find(self, text: str) -> Marks:
        document = parse(text)
        marks = [mark for passage in document.passages for mark in self._in_passage(passage, document)]
        examples: list[int] = []
        for place in self._unparsed(document):
            line = bisect.bisect(document.line_starts, place)
            if any(place in example for example in document.examples):
                examples += [line] * (line not in examples[-1:])
            else:
                marks.append(Mark(line, place, doubt=HIDDEN))
        return Marks(sorted(marks, key=lambda mark: mark.place), examples)

    def _in_passage(self, passage: Passage, document: Document) -> Iterator[Mark]:
        claims = {
            glyph.start
            for index, glyph in enumerate(passage.glyphs)
            if glyph.character == COMMENT
            and self._is_claim(passage.comments.get(glyph.start, ""), passage.text[max(index - 20, 0) : index])
        }
        glyphs = [glyph for glyph in passage.glyphs if glyph.character != COMMENT or glyph.start in claims]
        for index in (index for index, glyph in enumerate(glyphs) if glyph.character == COMMENT):
            place = glyphs[index].start
            line = bisect.bisect(document.line_starts, place)
            try:
                if (named := CLAIM.fullmatch(passage.comments[place])) is None:
                    raise NotUnderstood(MISTYPED)
                before, after = glyphs[max(index - REACH, 0) : index], glyphs[index : index + REACH]
                value = value_before(before, after, document.text)
                yield Mark(line, place, named["model"], named["number"], value, headings=passage.headings)
            except NotUnderstood as doubt:
                yield Mark(line, place, doubt=str(doubt))

    def _is_claim(self, comment: str, before: str) -> bool:
        """One whose names are all misspelt is still a claim, if it has the form of one and follows a value."""
        named = CLAIM.fullmatch(comment)
        has_form = named and re.fullmatch(NAME, named["number"]) and not FILE_OR_SITE.fullmatch(named["number"])
        return bool(self._surely.match(comment) or (has_form and re.search(r"\S\Z|[0-9]\S*\s+\Z", before)))

    def _unparsed(self, document: Document) -> Iterator[int]:
        """The places of what looks like a claim, and was not read as one."""
        text = document.text
        comments = {
            glyph.start: glyph.end
            for passage in document.passages
            for glyph in passage.glyphs
            if glyph.start in passage.comments
        }
        covered = sorted(comments.items())
        for found in LIKE_A_COMMENT.finditer(text):
            if found.start() not in comments and self._surely.match(found["body"]):
                covered.append((found.start(), found.end("body")))
                yield found.start()
        # In another language's comment, such as [//]: # (…) or {# … #}.
        covered.sort()
        for found in self._anywhere.finditer(text):
            nearest = bisect.bisect(covered, (found.start(), 0))
            if not (nearest and found.start() < covered[nearest - 1][1]) and text[found.start() - 1] != "`":
                yield found.start()
