"""Chosen numbers as LaTeX macros and Quarto variables, so that an author's own text stays true."""

import re
import string
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import yaml

from innerproduct.base.errors import UserError, suggest
from innerproduct.claims.load import caveat_of
from innerproduct.config.fields import Export
from innerproduct.config.steps import Step
from innerproduct.results.numbers import NoResult, look_up, split_path
from innerproduct.results.stored import Measurements
from innerproduct.text import visible

FORMAT = re.compile(r",?(\.\d{1,2})?[df%eg]?")
LATEX = {
    **{character: "\\" + character for character in "#$%&_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}"},
}
IN_PDFLATEX = {chr(code) for code in range(0xC0, 0x100)} - set("ÐÞðþ") | set("ŒœŠšŽžŁł–—‘’“”…°±")
# The commonest of LaTeX's own names. numbers.tex itself warns of any other.
TAKEN = re.compile("[HLOPSabcdijklortuv]|AA|AE|OE|Gamma|Delta|Theta|Lambda|Xi|Pi|Sigma|Upsilon|Phi|Psi|Omega|Pr|Re|Im")
PREAMBLE = r"""% Each number is \Name, unless LaTeX has that name already, and is always \innerproduct{Name}.
\def\innerproduct#1{\ifcsname innerproduct:#1\endcsname\csname innerproduct:#1\endcsname
  \else\errmessage{No number is exported as #1}\fi}%
\long\def\innerproductname#1#2#3#4{\expandafter\def\csname innerproduct:#1\endcsname{#4}%
  \ifcsname#1\endcsname\PackageWarning{innerproduct}%
    {The name #1 is taken. Write \string\innerproduct{#1}}%
  \else\expandafter\def\csname#1\endcsname{#4}\fi}%
\protected\def\innerproductcharacter#1#2{\ifdefined\Umathchar\iffontchar\font#1 \char#1 \else#2\fi\else#2\fi}%
"""


def check_exports(exports: dict[str, Export], models: list[str]) -> list[str]:
    """Returns what the user should know of the names."""
    for name, export in exports.items():
        if not re.fullmatch("[A-Za-z]+", name):
            raise UserError(f"export.{name} becomes a LaTeX macro, so its name can hold only the letters A to Z.")
        if "model" in export and export["model"] not in models:
            hint = suggest(export["model"], models)
            raise UserError(f"export.{name} names the model {export['model']!r}, which is not in `models`. {hint}")
        if not FORMAT.fullmatch(export.get("format", "")):
            raise UserError(f"export.{name}.format is {export['format']!r}. Use one such as .2f, .1% or ,d.")
        split_path(export["number"])
    return [
        f"LaTeX has its own \\{name}, which stays as it is. For export.{name}, write \\innerproduct{{{name}}}."
        for name in exports
        if TAKEN.fullmatch(name)
    ]


def export_files(
    exports: dict[str, Export], numbers: Measurements, steps: Mapping[str, Step] | None = None
) -> dict[str, bytes]:
    if not exports:
        return {}
    macros, variables = PREAMBLE, ""
    for name, export in exports.items():
        text = _value(name, export, numbers)
        if steps and (caveat := caveat_of(export["number"], export.get("model"), numbers, steps)):
            macros, variables = f"{macros}% {visible(caveat)}.\n", f"{variables}# {visible(caveat)}.\n"
        macros += f"\\innerproductname{{{name}}}%\n\\newcommand{{\\{name}}}{{{_latex(text)}}}\n"
        variables += yaml.safe_dump({name: _markdown(text)}, allow_unicode=True, default_style="'")
    return {"numbers.tex": macros.encode(), "_variables.yml": variables.encode()}


class _Number(str):
    """Text that is known to hold only a number."""


def _value(name: str, export: Export, numbers: Measurements) -> str:
    try:
        value = look_up(numbers["models"][export["model"]] if "model" in export else numbers, export["number"])
    except NoResult:
        value = None
    except UserError as error:
        raise UserError(f"export.{name}: {error}") from None
    if isinstance(value, dict):
        raise UserError(f"export.{name}: {export['number']} holds several numbers. Add one of: {', '.join(value)}.")
    try:
        return _shown(value, export.get("format", ""))
    except ValueError:
        raise UserError(f"export.{name}.format {export['format']!r} does not suit the value {value!r}.") from None


def _shown(value: Any, style: str) -> str:
    if isinstance(value, list):
        return "[" + ", ".join(_shown(item, style) for item in value) + "]"
    if value is None or isinstance(value, bool):
        # LaTeX's own mark for what is missing: an old value must never stand in for one that was not measured.
        return {None: "??", True: "yes", False: "no"}[value]
    return _Number(_formatted(value, style)) if isinstance(value, int | float) else visible(str(value))


def _formatted(number: float, style: str) -> str:
    """Never as zero or as 100% unless it is exactly that, so a format may get more places than it asks for."""
    text = format(number or abs(number), style)
    if number and not text.strip("-0.%"):
        return f"{Decimal(f'{number:.1e}'):%}" if style.endswith("%") else f"{number:.2g}"
    if style.endswith("%") and number < 1 and re.fullmatch(r"100\.?0*%", text):
        return f"{number:.{-(100 - Decimal(repr(number)) * 100).adjusted()}%}"
    return text


def _latex(text: str) -> str:
    escaped = "".join(map(_latex_character, text))
    if isinstance(text, _Number):
        return re.sub("^-", r"\\ensuremath{-}", escaped)
    escaped = re.sub("(?<= ) ", r"\\ ", escaped)  # or TeX would set a run of spaces as one
    return re.sub(r"(?<=[-`'!?])(?=[-`'])", "{}", escaped)  # or TeX would join them into a dash or a quotation mark


def _latex_character(character: str) -> str:
    if character.isascii() or character in IN_PDFLATEX:
        return LATEX.get(character, character)
    # XeLaTeX and LuaLaTeX would drop a character that their font lacks, with no error.
    code = ord(character)
    return f"\\innerproductcharacter{{{code}}}{{{{[}}U+{code:04X}{{]}}}}"


def _markdown(text: str) -> str:
    """Quarto reads a variable as Markdown."""
    if isinstance(text, _Number):
        return str(text)
    escaped = re.sub(f"[{re.escape(string.punctuation)}]", r"\\\g<0>", text)
    escaped = re.sub(r"\A +| +\Z|  +", lambda run: "\xa0" * len(run[0]), escaped)  # Markdown drops these spaces
    # It runs a shortcode even when that is escaped, and fails on half of one. An unseen word joiner breaks both ends.
    return re.sub(r"(?<=\{)(?=\\<)|(?<=>)(?=\\\})", "\u2060", escaped)
