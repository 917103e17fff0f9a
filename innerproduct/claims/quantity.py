"""The value that a claim's comment follows, or the reason why it cannot be told from what stands round it."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from innerproduct.claims.notation import BOUNDS, NUMBER, Unreadable, read_all_numbers, read_number
from innerproduct.claims.passages import COMMENT, Glyph

REACH = 400  # how many characters either side of a comment are looked at
LETTER = "A-Za-zÀ-ÖØ-öø-ž"
# A dash after another value makes a range. A number after ^, or after a digit and its mark, is only a part of one.
LAST_NUMBER = re.compile(
    rf"(?<![0-9{LETTER}.^])(?<![0-9],)(?<!\^[-−–+])(?!(?<=[%°{COMMENT}])[-−–])(?:{NUMBER.pattern})\Z"
)
WHOLE_NUMBER = re.compile(rf"(?:{NUMBER.pattern})(?![0-9{LETTER}])")
LAST_WORD = re.compile(r"␣*[^\W_]+(?:(?:[-'’._,]|\^[-−–+]?)(?<!\D,)[^\W_]+)*\Z")
IN_QUOTES = re.compile(
    r"""(?:"(?P<a>(?:[^"\\\n]|\\.)*)"|“(?P<b>[^“”\n]*)”|‘(?P<c>[^‘’\n]*)’|(?<!\w)'(?P<d>[^'\n]*)')\Z"""
)
IN_BRACKETS = re.compile(r"[(\[](?:[^()\[\]]|[(\[][^()\[\]]*[)\]])*[)\]]\Z")
# Units that multiply a number, in several languages. They are only recognised, so that none is passed over.
SCALE = (
    r"[%％‰‱万萬亿億兆千百만억]|(?i:(?:[mb]il+i?[oóõa]\w*|milh\w+|tril+i?[oó]\w*|quadrillion|thousand|hundred|dozen|lakh"
    r"|crore|tausend|mille|mio|mi?l[nrd]?|mrd|[mbt]n|(?:kilo|mega|giga|tera|peta)\w*|[kmgt]i?b|[kmgt]flop"
    r"|p[eo]u?r.?c[ie]+nt\w*|pro[zc]ent\w*|pct|pp|ppm|basis.point|per.mille)s?\b)"
)
NEGATION = r"(?i:\b(?:not|no|never|nor|hardly|nothing|none)|n['’]t)\b"
# Each is searched for in the text that ends where the value begins, or that begins where it ends.
SIGN_IN_WORDS = re.compile(r"(?i:\b(?:minus|negative|neg\.|moins|menos))[\s(]*\Z")
# A dash that may be a minus: "is - 0.83", but not "5 - 10" or "top-5".
SIGN_APART = re.compile(r"(?:\A|[^0-9%°\s\x01])\s*[-−–]\s+\Z|(?:\A|[^\w%°\x01])[-−–—‐‑‒]\Z|[−﹣－‐‑‒]\s*\Z")
# ± and / join two claims, and anything else here makes the number a part of an expression.
OPERATOR_BEFORE = re.compile(r"(?:(?<!\x01)(?<!\x01\s)[±∓/⁄÷]|[\^_√≠≪≫≲≳⩽⩾<>≤≥]|\\[a-zA-Z]+|[0-9]:(?!\s))[\s(\[]*\Z")
NEGATED = re.compile(rf"{NEGATION}(?:\s+\w+){{0,3}}\s*\Z")
# After any other word, "over 12" can be that of "summed over 12 heads".
BEFORE_A_BOUND = re.compile(
    r"(?:\A|[^\w\s]|(?i:\b(?:is|are|was|were|be|has|have|had|holds?|gets?|with|by|of|at|to|in|well|just|and|but)))\s*\Z"
)
# The rest of 12.5, 1/3, 10² or 1.6 × 10⁵, after a comment that stands too early.
GOES_ON = re.compile(r"[.,:]?[0-9]|\s*[/⁄]\s*(?>[0-9.]+)(?!\x01)|[\^⁰¹²³⁴-⁹⁻½¼¾]|\s*[×x·*]\s*10[\^⁰¹²³⁴-⁹⁻]")
AFTER_A_NUMBER = re.compile(r"[0-9][^\s\x01]*(?:\s[^\s\x01]+)?\s?\Z")
WRAPPED = re.compile(r"(?m:^)\w.*[\w,]\r?\n(?:> ?|- )\Z")  # in the middle of a sentence
UNIT_AFTER = re.compile(rf"[\s)\]\"”\x01-]*(?:{SCALE}|[kmKMGTB]\b(?!['’]))")


class NotUnderstood(Exception):
    """The message says why, in words that can follow "because"."""


@dataclass(frozen=True, slots=True)
class Value:
    text: str
    glyphs: Sequence[Glyph]
    before: str  # what the reader sees, with COMMENT for each claim's comment
    after: str
    exact: bool = False  # it is in quotes, so its spaces count

    @property
    def published(self) -> str:
        with suppress(ValueError):
            return json.loads(f'"{self.text}"').replace("␣", " ") if self.exact else self.text
        return self.text


def value_before(before: list[Glyph], after: list[Glyph], source: str) -> Value:
    """`before` and `after` lie either side of the comment."""
    while before and not before[-1].code and (before[-1].character.isspace() or before[-1].character == COMMENT):
        before, after = before[:-1], [before[-1], *after]
    if not before:
        raise NotUnderstood("no value stands straight before the comment")
    if source.startswith("}}", before[-1].end) or source.startswith(" }}", before[-1].end):
        raise NotUnderstood("the value is filled in by a template")
    value = _typed(before, after, source) or _number(before, after, source) or _word(before, after)
    start = value.glyphs[0].start if value.glyphs else 0
    if not value.before and WRAPPED.search(source, max(start - REACH, 0), start):
        raise NotUnderstood("its line begins with a sign, which some programs read as a list or a quotation")
    if not value.exact or NUMBER.fullmatch(value.text):
        if found := UNIT_AFTER.match(value.after):
            raise NotUnderstood(f"{_seen(found[0])!r} after it may be a unit that is not known")
        if SIGN_IN_WORDS.search(value.before):
            raise NotUnderstood("its sign is written as a word")
    return value


def _typed(before: list[Glyph], after: list[Glyph], source: str) -> Value | None:
    """Text in quotes or in backticks, or a list. Each is taken as it is typed, so a star in it is a star."""
    code, end = before[-1].code, before[-1].end
    first = code.start if code else before[0].start
    if quotes := IN_QUOTES.search(source, first, end):
        (start, end), exact = quotes.span(quotes.lastgroup or ""), True
    elif code and not NUMBER.fullmatch(source, first, end):
        start, exact = first, source[first] in " ␣"
    elif (brackets := IN_BRACKETS.search(source, first, end)) and _is_list(brackets[0]):
        start, exact = brackets.start(), False
    else:
        return None
    if "<!--" in source[start:end]:
        raise NotUnderstood("its quotes or brackets hold another comment")
    glyphs = [Glyph(source[place], place, place + 1, code) for place in range(start, end)]
    text = source[start:end] if exact else " ".join(source[start:end].split())
    following = _text([glyph for glyph in before if glyph.start >= end] + after)
    return Value(text, glyphs, _text([glyph for glyph in before if glyph.end <= start]), following, exact)


def _is_list(brackets: str) -> bool:
    """Not (1,024), nor a remark that ends in a number."""
    if "," not in brackets or NUMBER.fullmatch(brackets[1:-1]):
        return False
    with suppress(Unreadable):
        return bool(read_all_numbers(brackets))
    return not LAST_NUMBER.search(brackets[:-1])


def _number(before: list[Glyph], after: list[Glyph], source: str) -> Value | None:
    text, code = _text(before), before[-1].code
    found = LAST_NUMBER.search(text, len(text) - len(code) if code else 0, len(text.rstrip(")] ")))
    if found is None:
        return None
    # The comment may stand inside the quantity, as in 120<!-- … --> million.
    shown = [glyph for glyph in (before + after)[found.start() :] if glyph.character != COMMENT]
    whole = WHOLE_NUMBER.match(_text(shown))
    same_digits = whole and all(whole[part] == found[part] for part in ("whole", "decimals"))
    glyphs = shown[: max(whole.end() if whole and same_digits else 0, len(found[0]))]
    following = [glyph for glyph in before + after if glyph.start >= glyphs[-1].end]
    value = Value(_text(glyphs), glyphs, text[: found.start()], _text(following))
    if not code:  # backticks say where the value begins
        _check_start(value, source)
    if GOES_ON.match(value.after.lstrip(COMMENT)) and not read_number(value.text).parts["unit"]:
        raise NotUnderstood("the number goes on after the comment")
    return value


def _check_start(value: Value, source: str) -> None:
    number, alone = read_number(value.text), "If it stands alone, put it in backticks"
    if SIGN_APART.search(value.before) and not number.qualifier:
        raise NotUnderstood(f"the dash before it may be its sign. {alone}")
    if found := OPERATOR_BEFORE.search(value.before):
        raise NotUnderstood(f"it follows {_seen(found[0])!r}, and so is part of a larger expression. {alone}")
    in_brackets = value.before.endswith("[") and value.after.startswith("]")
    is_link_after_number = source[value.glyphs[0].start - 1] == "[" and AFTER_A_NUMBER.search(value.before)
    if (in_brackets or is_link_after_number) and re.fullmatch("[0-9,]+", value.text):
        raise NotUnderstood(f"[{value.text}] may be a citation. {alone}")
    if number.qualifier in BOUNDS and NEGATED.search(value.before):
        raise NotUnderstood(f'{value.text!r} is negated. Write "at most" or "at least"')
    if number.qualifier == "over" and not number.parts["unit"] and not BEFORE_A_BOUND.search(value.before):
        raise NotUnderstood(f'"over" may not mean "more than" here. Write that, or put {number.digits} in backticks')


def _word(before: list[Glyph], after: list[Glyph]) -> Value:
    text = _text(before)
    found = LAST_WORD.search(text.rstrip(")]"))
    if found is None:
        raise NotUnderstood("no value stands straight before the comment")
    if NUMBER.fullmatch(found[0]):
        raise NotUnderstood(f"{found[0]} is part of a larger expression")
    value = Value(found[0], before[slice(*found.span())], text[: found.start()], text[found.end() :] + _text(after))
    if re.match(rf"[0-9{LETTER}]", value.after.lstrip(COMMENT)):
        raise NotUnderstood("the comment stands inside a word")
    if re.search(rf"{NEGATION}\s*\Z", value.before):
        raise NotUnderstood(f"{value.text!r} is negated")
    return Value(value.text, value.glyphs, value.before, value.after, exact=True) if "␣" in value.text else value


def _text(glyphs: Sequence[Glyph]) -> str:
    return "".join(glyph.character for glyph in glyphs)


def _seen(text: str) -> str:
    return text.replace(COMMENT, "").strip()
