"""Markdown as its reader sees it, passage by passage, with the place in the file of every character."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from mdit_py_plugins.admon import admon_plugin
from mdit_py_plugins.deflist import deflist_plugin
from mdit_py_plugins.footnote import footnote_plugin

COMMENT = "\x01"  # stands in a passage's text where a comment is
LINE_END = re.compile(r"\r\n|\r|\n")
# A block's text lies in the file unchanged, but for the start of each line and the backslash of a cell's \|.
VERBATIM = re.compile(r"[^\s|](?:[^\n|]*[^\s|])?")
# These fences hold text for the reader, in Pandoc and in MyST.
SHOWN_AS_TEXT = re.compile(r"\{(?:=|note|tip|hint|important|warning|caution|admonition|figure|table|list-table)")
TAGS = {"<sup>": "^", "<sub>": "_", "<br>": " ", "<br/>": " ", "<br />": " "}
UNSEEN_TAG = re.compile(r"</?(?:[abiu]|em|strong|span|mark|small|code|kbd|ins|sup|sub)\b")
# What CommonMark leaves as text, and Pandoc or TeX does not.
SYMBOLS = {
    **{r"\times": "×", r"\cdot": "·", r"\approx": "≈", r"\sim": "~", r"\gt": ">", r"\lt": "<", r"^\circ": "°"},
    **{r"\ge": "≥", r"\geq": "≥", r"\le": "≤", r"\leq": "≤", r"\pm": "±", r"\percent": "%"},
    **{"+/-": "±", "+-": "±", "!=": "≠", "->": "→", "=>": "→", "---": "—", "--": "–", "}{": "/"},
    **dict.fromkeys([r"\,", r"\;", r"\:", "\\ "], "\u2009"),
}
EXTENSIONS = re.compile(
    "(?P<symbol>"
    + "|".join(re.escape(symbol) + "(?![a-z])" * symbol[-1].isalpha() for symbol in SYMBOLS)
    + r")|(?P<tie>(?<=[0-9])~(?![0-9]))|(?P<parting>(?<=[0-9])[*${}]+(?=[0-9]))"
    # A footnote, a citation, a span's attributes, TeX that only chooses a font, and the end of ^raised^ digits.
    r"|\[\^[^\[\]\x01]*\]|\^\[[^\[\]\x01]*\]|\s?\[-?@[^\[\]\x01]*\]|\]\{[^{}\x01]*\}|\\(?:math|text|left|right|num)[a-z]*"
    r"|==|[*${}]|(?:(?<=\^[-−][0-9])|(?<=\^[0-9]))\^"
)


class Glyph(NamedTuple):
    character: str
    start: int
    end: int
    code: range | None = None  # the places of the code span that it is in


@dataclass
class Passage:
    """A paragraph, a heading or a table's cell."""

    glyphs: list[Glyph]
    comments: dict[int, str]  # the text of each, by its place in the file
    headings: str | None = None  # of a cell's column and row
    text: str = field(init=False)

    def __post_init__(self) -> None:
        self.text = "".join(glyph.character for glyph in self.glyphs)


@dataclass
class Document:
    text: str
    line_starts: list[int]
    passages: list[Passage] = field(default_factory=list)  # only those near a comment
    examples: list[range] = field(default_factory=list)  # the places of what is surely code


def parse(text: str) -> Document:
    document = Document(text, [0, *(end.end() for end in LINE_END.finditer(text)), len(text)])
    definitions: dict[str, object] = {}  # of links, which the blocks give and their text uses
    tokens = _parser().parse(text.removeprefix("\ufeff"), definitions)
    cursor = 0
    for token, headings in _with_headings(tokens):
        if token.map is None:
            continue
        start, end = (document.line_starts[min(line, len(document.line_starts) - 1)] for line in token.map)
        if token.type == "fence":
            is_closed = token.content.count("\n") + 2 == token.map[1] - token.map[0]
            if is_closed and not SHOWN_AS_TEXT.match(token.info.strip()):
                document.examples.append(range(start, end))
        elif token.type == "inline" and text.find("<!--", start, end) >= 0:
            places = _places(token.content, text, max(cursor, start))
            cursor = places[-1]
            inline = _parser().inline.parse(token.content, _parser(), definitions, [])
            document.passages.append(_passage(inline, places, headings, document))
    return document


@cache
def _parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"]).use(deflist_plugin).use(admon_plugin)
    parser.use(footnote_plugin, inline=False, move_to_end=False).disable("footnote_ref")
    # Pandoc and Quarto show the text inside HTML and under an image, and a comment may be wrapped on to a new line.
    parser.disable(["html_block", "image", "inline", "text_join", "fragments_join"])
    parser.inline.ruler.before("text", "place", _note_place)
    return parser


def _note_place(state: StateInline, silent: bool) -> bool:
    """The parser gives no places within a block. This rule matches nothing, and notes where each token begins."""
    if not silent:
        state.push("place", "", 0).meta["at"] = state.pos
    return False


def _with_headings(tokens: list[Token]) -> Iterator[tuple[Token, str | None]]:
    head: list[str] = []
    row: list[str] = []
    for before, token in pairwise([Token("", "", 0), *tokens]):
        headings = None
        if token.type == "tr_open":
            row = []
        elif before.type in ("th_open", "td_open"):
            head = row if before.type == "th_open" else head
            headings = " | ".join([*head[len(row) : len(row) + 1], *row[:1]])
            row.append(token.content)
        yield token, headings


def _places(content: str, text: str, cursor: int) -> list[int]:
    """Where each character of a block's text is in the file, and then where the last one ends."""
    places: list[int] = []
    for piece in VERBATIM.finditer(content.replace("\ufffd", "|")):  # the parser puts U+FFFD for a NUL
        places += [cursor] * (piece.start() - len(places))
        start = text.index(piece[0], cursor)
        cursor = start + len(piece[0])
        places += range(start, cursor)
    return places + [cursor] * (len(content) + 1 - len(places))


def _passage(tokens: list[Token], places: list[int], headings: str | None, document: Document) -> Passage:
    glyphs, comments, at = list[Glyph](), dict[int, str](), 0
    for token in tokens:
        kind, content, start = token.type, token.content, places[min(at, len(places) - 1)]
        if kind == "place":
            at = token.meta["at"]
        elif kind == "code_inline":
            first = at + len(token.markup)
            first += document.text.startswith(f" {content} {token.markup}", places[first])
            code = range(places[first], places[first + len(content)])
            glyphs += [Glyph(character, places[i], places[i] + 1, code) for i, character in enumerate(content, first)]
            if content.rstrip().endswith("-->"):
                document.examples.append(code)
        elif kind == "html_inline" and content.startswith("<!--"):
            comments[start] = content[2:-1].strip("-").strip()
            glyphs.append(Glyph(COMMENT, start, places[at + len(content) - 1] + 1))
        elif kind == "html_inline":
            if shown := TAGS.get(content.lower(), "" if UNSEEN_TAG.match(content.lower()) else "|"):
                glyphs.append(Glyph(shown, start, start + len(content)))
        elif kind == "text_special" and len(content) == 1 and token.markup not in SYMBOLS:
            glyphs.append(Glyph(content, start, start + len(token.markup)))
        elif kind in ("softbreak", "hardbreak"):
            glyphs.append(Glyph(" ", start, start + 1))
        else:
            typed = token.markup if kind == "text_special" else content
            glyphs += [Glyph(character, places[i], places[i] + 1) for i, character in enumerate(typed, at)]
            at += len(typed) or 1  # each star of emphasis has a token, which is emptied when it is matched
    return Passage(_without_extensions(glyphs), comments, headings)


def _without_extensions(glyphs: list[Glyph]) -> list[Glyph]:
    outside_code = "".join("\0" if glyph.code else glyph.character for glyph in glyphs)
    kept, done = list[Glyph](), 0
    for found in EXTENSIONS.finditer(outside_code):
        kept += glyphs[done : found.start()]
        done = found.end()
        if found.lastgroup:
            shown = {"symbol": SYMBOLS.get(found[0], ""), "tie": "\xa0", "parting": "*"}[found.lastgroup]
            kept.append(Glyph(shown, glyphs[found.start()].start, glyphs[done - 1].end))
    return kept + glyphs[done:]
