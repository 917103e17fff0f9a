"""Rewrite the values that differ, where nothing round them can make the new digits false."""

import json
import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from decimal import Decimal
from itertools import pairwise
from typing import Any, NamedTuple

from innerproduct.claims.markdown import Finder, Mark
from innerproduct.claims.notation import (
    BOUNDS,
    NUMBER,
    SYMBOLS,
    TRUTHS,
    UNIT,
    Printed,
    Unreadable,
    as_published,
    read_all_numbers,
    read_number,
)
from innerproduct.claims.passages import COMMENT, Glyph
from innerproduct.claims.quantity import LETTER, NEGATED, SCALE, NotUnderstood, Value
from innerproduct.text import visible

# What makes one quantity of two numbers: 5–10, 1 in 10, 576 × 1536, 120 million (2020).
JOINER = r"[\s()\[\]]*(?:[-–—−~×x·*+]|\b(?:to|or|in|of|out of|over|by|through|point)\b)?[\s(\[]*"
# A number that is itself a claim has COMMENT after it, and so is no such neighbour.
NUMBER_BEFORE = re.compile(rf"[0-9½¼¾](?:\s?(?:{UNIT}))?{JOINER}\Z")
NUMBER_AFTER = re.compile(rf"\x01*{JOINER}(?>[0-9½¼¾][0-9.,]*(?:\s?(?:{UNIT}))?)(?!\x01)")
UNMARKED = re.compile(r"[0-9][^\x01]{0,60}\Z")
# After the first number of "120 or 130 million".
SHARED_UNIT = re.compile(rf"(?:\s*(?:[-–—~,±]|and|or|to)\s*[0-9.]+)+\s*(?:{SCALE}|[kKMGTB]\b)")
# Bounds that are not known, arithmetic in words, and the number of a table or a page.
WORDS_BEFORE = re.compile(
    r"(?i:\b(?:than|up to|within|beyond|exceed\w*|upwards of|as (?:much|many|high|low) as|at (?:best|worst)"
    r"|(?:half|third|quarter|root|log|square|power)(?: of)?|twice|double|plus"
    r"|table|figure|fig\.|section|page|pp?\.|eq\.|equation|ref\.|al\.,?))\s*\Z|[×·*+]\s*\Z|\w\(\Z"
)
WORDS_AFTER = re.compile(rf"\x01*(?:[+{LETTER}]|\s+(?:or|and) (?:more|less|fewer|higher|lower|above|below|up|over)\b)")
# "Lower by 0.3" already has its sign.
DIRECTION = re.compile(r"(?i)\b(?:by|lower|less|fewer|below|behind|drops?|falls?|fell|costs?|loses|lost)\b")
# Any other word after a number may be its unit, in some language.
PLAIN_WORDS = {"a", "and", "as", "at", "but", "for", "from", "here", "in", "is", "on", "or", "so", "to", "when", "with"}
# Chance (%), Size [M], Rows, ×1000.
UNIT_IN_HEADING = re.compile(rf"{SCALE}|[(\[,]\s*(?:[kKMGTB]\b|[×x]|1e|10)")
RULER = re.compile(r"^[ >]*(?:\+[-=:]{2,}\+|-{2,} +-{2,})", re.MULTILINE)  # of one of Pandoc's tables that line up
SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])")
DIGITS = re.compile("[0-9]+")
# What Markdown, Pandoc or Jinja would not show as it is.
MARKUP = re.compile(r"[`*<>|$\[\]&~^@{}]|--|(?<!\w)_|_(?!\w)")


class Edit(NamedTuple):
    start: int
    end: int
    text: str


class Rewritten(NamedTuple):
    text: str
    marks: dict[int, Mark]  # as they now read, by their places in the list
    left: dict[int, str]  # why each of the rest is left


def rewrite(text: str, marks: list[Mark], measured: Mapping[int, Any], finder: Finder) -> Rewritten:
    """`measured` holds the right value of each mark that differs, by its place in the list."""
    wanted, edits, left = dict[int, str](), dict[int, list[Edit]](), dict[int, str]()
    lines_up = bool(RULER.search(text))
    for index, right in measured.items():
        try:
            wanted[index], edits[index] = _change(marks[index], right, text, lines_up)
        except NotUnderstood as why:
            left[index] = str(why)
    ends = [mark.value.glyphs[-1].end if mark.value and mark.value.glyphs else None for mark in marks]
    sharing, agreeing = Counter(ends), Counter((ends[index], wanted[index]) for index in edits)
    for index in [index for index in edits if agreeing[ends[index], wanted[index]] < sharing[ends[index]]]:
        left[index] = "another claim about the same value disagrees"
        del edits[index]
    while edits:
        changed = _applied(text, {edit for group in edits.values() for edit in group})
        again = finder.find(changed).claims
        expected = [wanted[index] if index in edits else _text_of(mark) for index, mark in enumerate(marks)]
        found = [_text_of(mark) for mark in again]
        if found == expected:
            return Rewritten(changed, {index: again[index] for index in edits}, left)
        unsound = [index for index in edits if len(found) == len(expected) and found[index] != expected[index]]
        for index in unsound or list(edits):
            left[index] = "the new value would not read back as it was meant"
            del edits[index]
    return Rewritten(text, {}, left)


def sentence(value: Value) -> str:
    """A value that has changed can make the words round it untrue."""
    before, after = (text.replace(COMMENT, "") for text in (value.before, value.after))
    return " ".join((SENTENCE_END.split(before)[-1] + value.text + SENTENCE_END.split(after)[0]).split())


def _text_of(mark: Mark) -> str | None:
    return mark.value.text if mark.value else None


def _applied(text: str, edits: set[Edit]) -> str:
    pieces, done = [], 0
    for edit in sorted(edits):
        pieces += [text[done : edit.start], edit.text]
        done = edit.end
    return "".join(pieces) + text[done:]


def _change(mark: Mark, measured: Any, source: str, lines_up: bool) -> tuple[str, list[Edit]]:
    value = mark.value
    assert value is not None
    if isinstance(measured, bool | str):
        new = _word(value, measured)
    else:
        new = as_published(value.text, measured, telling=True) or ""
        if not new:
            raise NotUnderstood("what was measured is not a finite number, or a list of them")
        _check_numbers(mark, value, measured, source)
    if not value.glyphs:
        raise NotUnderstood("its quotes are empty")
    is_number = isinstance(measured, int | float) and not isinstance(measured, bool)
    edits = _number_edits(value, new, source) if is_number else [_replacing(value.glyphs, new)]
    line = re.split("[\r\n]", source[max(mark.place - 400, 0) : mark.place])[-1]
    line += re.split("[\r\n]", source[mark.place : mark.place + 400])[0]
    in_columns = lines_up and mark.headings is None and re.search(r"\||\S  +\S", line)
    if in_columns and sum(len(edit.text) - (edit.end - edit.start) for edit in edits):
        raise NotUnderstood(f"{new} would change the width of its cell")
    return new, edits


def _word(value: Value, measured: bool | str) -> str:
    old = value.text
    if isinstance(measured, bool):
        word = [word for word, truth in TRUTHS.items() if truth == measured][old.lower() in ("true", "false")]
        return word.upper() if old.isupper() else word.capitalize() if old.istitle() else word
    if not value.exact and re.search(rf"[^-0-9{LETTER}._]", old):
        raise NotUnderstood("it is more than one plain word. Put the text in quotes")
    if NUMBER.fullmatch(old) and not value.exact and not NUMBER.fullmatch(measured.strip()):
        raise NotUnderstood("it is a number, and its name leads to text")
    new = json.dumps(measured, ensure_ascii=False)[1:-1] if value.exact else measured.strip()
    if not new or MARKUP.search(new) or visible(new) != new:
        raise NotUnderstood("the new text would not show as it is")
    return new.replace(" ", "␣") if "␣" in old else new


def _check_numbers(mark: Mark, value: Value, measured: Any, source: str) -> None:
    try:
        numbers = read_all_numbers(value.text)
    except Unreadable:
        raise NotUnderstood("not all of it is numbers") from None
    if any(number.qualifier in BOUNDS for number in numbers):
        raise NotUnderstood("it is a bound")
    after = value.after.replace(COMMENT, "")
    if not (value.glyphs[0].code or isinstance(measured, list)):  # backticks say that it stands alone
        if NUMBER_BEFORE.search(value.before) or NUMBER_AFTER.match(value.after) or numbers[0].parts["group"] == " ":
            raise NotUnderstood("it may form one quantity with the number beside it")
        if WORDS_BEFORE.search(value.before) or WORDS_AFTER.match(value.after) or NEGATED.search(value.before):
            raise NotUnderstood("the words beside it may change its meaning")
        if re.match(r"\s*[)\]]+\x01", value.after) and not value.before.rstrip().endswith(("(", "[")):
            raise NotUnderstood("it ends a remark in brackets, and the comment may be about what stands before that")
        if source[value.glyphs[0].start - 1] in "[(" and value.text.isdecimal() and UNMARKED.search(value.before):
            raise NotUnderstood("it may be a citation or a year, and the comment about the number before it")
    is_list = isinstance(measured, list)
    elsewhere = SHARED_UNIT.match(after) or UNIT_IN_HEADING.search(mark.headings or "")
    if not numbers[0].parts["unit"] and (elsewhere or (is_list and re.search(SCALE, sentence(value)))):
        raise NotUnderstood("its unit may be one that stands elsewhere")
    if not is_list:
        _check_size(mark, value, numbers[0], measured)


def _check_size(mark: Mark, value: Value, number: Printed, measured: float) -> None:
    """A value that is far out has more often been misread than mistyped."""
    if measured < 0 <= number.digits and not number.parts["sign"] and DIRECTION.search(sentence(value)):
        raise NotUnderstood("the measured value is negative, and the words may already say so")
    if not (measured and number.digits):
        return

    def orders_from(reading: Decimal) -> float:
        return abs(math.log10(abs(measured)) - float(abs(reading).log10()))

    if number.other_reading and orders_from(number.other_reading * number.unit) < orders_from(number.value):
        raise NotUnderstood(f"it may mean {number.other_reading:f}")
    if number.parts["unit"]:
        is_share = number.unit == SYMBOLS["%"] and abs(measured) <= 1
        if number.unit != 1 and not is_share and orders_from(number.digits) < 1:
            raise NotUnderstood(f"the measured number may already be in units of {number.parts['unit']}")
        return
    growth = abs(measured) / float(abs(number.value))
    word = re.match(r"[\s\x01)\]]*([^\W\d_]+)", value.after)
    may_be_unit = word and word[1].lower() not in PLAIN_WORDS and word[1].lower().rstrip("s") not in mark.number
    is_suspect = may_be_unit or mark.headings is not None or re.search(SCALE, value.before + value.after)
    if is_suspect and (not 1 / 30 < growth < 300 or abs(measured) < 1 <= abs(number.value) > 10 * abs(measured)):
        raise NotUnderstood("it is so far from the measured value that it may have a unit that is not known")


def _number_edits(value: Value, new: str, source: str) -> list[Edit]:
    """Part by part, so that the markup between the parts stays: **135** million, $49{,}152$, 10<sup>-5</sup>."""
    old_parts, new_parts = NUMBER.search(value.text), read_number(new).parts
    assert old_parts is not None
    edits = []
    for name in ("sign", "whole", "decimals", "exponent"):
        old, wanted, (start, end) = old_parts[name], new_parts[name], old_parts.span(name)
        if old == wanted:
            continue
        glyphs = value.glyphs[start:end]
        if not old:
            place = value.glyphs[start - 1].end if name == "decimals" else value.glyphs[start].start
            edits.append(Edit(place, place, wanted))
        elif name == "sign" and glyphs[0].end != value.glyphs[end].start:
            raise NotUnderstood("it has markup inside it")
        elif name == "exponent" and len(wanted) > 1 and source[glyphs[0].start - 1] == "^" and len(old) == 1:
            raise NotUnderstood("the new exponent would need braces")
        elif name != "sign" and DIGITS.sub("0", old) == DIGITS.sub("0", wanted):
            runs = zip(DIGITS.finditer(old), DIGITS.findall(wanted), strict=True)
            edits += [_replacing(glyphs[slice(*run.span())], digits) for run, digits in runs]
        else:
            edits.append(_replacing(glyphs, wanted))
    return edits


def _replacing(glyphs: Sequence[Glyph], text: str) -> Edit:
    if any(left.end != right.start for left, right in pairwise(glyphs)):
        raise NotUnderstood("it has markup inside it")
    return Edit(glyphs[0].start, glyphs[-1].end, text)
