"""Chosen numbers as LaTeX macros and Quarto variables, so that an author's own text stays true."""

import re
import string
from typing import Any

import yaml

from innerproduct.base.errors import UserError, suggest
from innerproduct.results.numbers import NoResult, Numbers, look_up, split_path
from innerproduct.text import visible

FORMAT = re.compile(r",?(\.\d{1,2})?[df%eg]?")
LATEX = {
    **{character: "\\" + character for character in "#$%&_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}"},
}


def check_exports(exports: dict[str, Any], models: list[str]) -> None:
    for name, export in exports.items():
        if not re.fullmatch("[A-Za-z]+", name):
            raise UserError(f"export.{name} becomes a LaTeX macro, so its name can hold only the letters A to Z.")
        if "model" in export and export["model"] not in models:
            hint = suggest(export["model"], models)
            raise UserError(f"export.{name} names the model {export['model']!r}, which is not in `models`. {hint}")
        if not FORMAT.fullmatch(export.get("format", "")):
            raise UserError(f"export.{name}.format is {export['format']!r}. Use one such as .2f, .1% or ,d.")
        split_path(export["number"])


def export_files(exports: dict[str, Any], numbers: Numbers) -> dict[str, bytes]:
    if not exports:
        return {}
    values = {name: _value(name, export, numbers) for name, export in exports.items()}
    macros = "".join(f"\\newcommand{{\\{name}}}{{{_latex(value)}}}\n" for name, value in values.items())
    variables = {name: _markdown(value) for name, value in values.items()}
    return {
        "numbers.tex": macros.encode(),
        "_variables.yml": yaml.safe_dump(variables, sort_keys=False, allow_unicode=True, default_style="'").encode(),
    }


class _Number(str):
    """Text that is known to hold only a number."""


def _value(name: str, export: dict[str, Any], numbers: Numbers) -> str:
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
    return _Number(format(value, style)) if isinstance(value, int | float) else visible(str(value))


def _latex(text: str) -> str:
    escaped = "".join(LATEX.get(character, character) for character in text)
    return re.sub("^-", r"\\ensuremath{-}", escaped) if isinstance(text, _Number) else escaped


def _markdown(text: str) -> str:
    """Quarto reads a variable as Markdown."""
    return str(text) if isinstance(text, _Number) else re.sub(f"[{re.escape(string.punctuation)}]", r"\\\g<0>", text)
