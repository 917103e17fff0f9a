"""Pandoc, which parses the article, formats its citations and translates its formulas."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from innerproduct.base.errors import UserError
from innerproduct.config.article import Article

LEAST_VERSION = (3, 1, 3)
INSTALL = "Install it with `conda install -c conda-forge pandoc`, or from https://pandoc.org/installing.html."
# Of Pandoc's JSON: {"t": its kind, "c": its content}. https://hackage.haskell.org/package/pandoc-types defines each.
Element = dict[str, Any]
CROSS_REFERENCE = re.compile(r"(?i:fig|tbl|sec|eq)[:-].+")
WARNINGS = {
    re.compile(r"citation (\S+) not found"): ("@{}", "the bibliography has no entry {!r}. To print an @, write \\@."),
    re.compile(r"Duplicate note reference '(.+?)'"): ("[^{}]:", "the footnote {!r} is defined twice. Rename one."),
    re.compile(r"Duplicate link reference '\[?(.+?)\]?'"): ("[{}]:", "the link {!r} is defined twice. Rename one."),
}
SEPARATOR = "\ue00f"
# Typst has renamed these symbols, and only the latest releases of Pandoc know it.
RENAMED = {
    "angle.l": "chevron.l",
    "angle.r": "chevron.r",
    "diff": "partial",
    "planck.reduce": "planck",
    "sect": "inter",
}
RENAMED |= {f"{sign}.circle": f"{sign}.o" for sign in ("plus", "minus", "times", "dot")}
OLD_SYMBOL = re.compile(rf'"(?:[^"\\]|\\.)*"|(?<![a-z.])(?:{"|".join(map(re.escape, RENAMED))})(?![a-z])')


class Formula(NamedTuple):
    mathml: str  # Typst could make this too, but leaves out such things as a bar over a letter
    typst: str


@cache
def find() -> tuple[str, str]:
    """The program and its version."""
    found = shutil.which("pandoc", path=os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]))
    needed = f"report.article needs Pandoc {'.'.join(map(str, LEAST_VERSION))} or later"
    if found is None:
        raise UserError(f"{needed}, and there is none on the PATH. {INSTALL}")
    said = subprocess.run([found, "--version"], capture_output=True, text=True, errors="replace", check=False).stdout
    number = re.search(r"\d+(?:\.\d+)+", said)
    if number is None or tuple(map(int, number[0].split("."))) < LEAST_VERSION:
        raise UserError(f"{needed}, and {found} is {f'version {number[0]}' if number else 'not working'}. {INSTALL}")
    return found, number[0]


def version() -> str:
    """Of the Pandoc that will be used. It is an error if there is none that will do."""
    return find()[1]


def parse(article: Article, text: str) -> Element:
    """The document, with its citations formatted and its bibliography written."""
    cites = False

    def without_cross_references(element: Element) -> Element:
        nonlocal cites
        if element.get("t") == "Cite":
            if all(CROSS_REFERENCE.fullmatch(item["citationId"]) for item in element["c"][0]):
                return {"t": "Span", "c": [["", [], []], _cross_references(element["c"][0])]}
            cites = True
        return element

    document = _read(_run(article, text, "--from=markdown", "--to=json"), without_cross_references)
    if not cites and "nocite" not in document["meta"]:
        return document
    options = [f"--{key}={file.absolute()}" for key in ("bibliography", "csl") for file in article.named_files(key)]
    document["meta"] = {"link-citations": {"t": "MetaBool", "c": True}} | document["meta"]
    for key in ("bibliography", "csl", "citation-style", "citation-abbreviations"):
        document["meta"].pop(key, None)
    return _read(_run(article, json.dumps(document), "--from=json", "--to=json", "--citeproc", *options))


def translate(article: Article, formulas: list[tuple[str, bool]], like: Element) -> list[Formula | None]:
    """Each is LaTeX, with whether it stands alone. None stands for one that is not valid."""
    blocks: list[Element] = []
    for text, alone in formulas:
        formula = {"t": "Math", "c": [{"t": "DisplayMath" if alone else "InlineMath"}, text]}
        blocks += [{"t": "Plain", "c": [formula]}, {"t": "Plain", "c": [{"t": "Str", "c": SEPARATOR}]}]
    source = json.dumps(like | {"meta": {}, "blocks": blocks})
    in_html, in_typst = (
        _run(article, source, "--from=json", "--wrap=none", *options).split(SEPARATOR)[:-1]
        for options in (["--to=html", "--mathml"], ["--to=typst"])
    )
    return [_formula(html.strip(), typst.strip()) for html, typst in zip(in_html, in_typst, strict=True)]


def _formula(html: str, typst: str) -> Formula | None:
    found = re.fullmatch(r"\$\s*(.*?)\s*\$(?:\s*<[^<>]*>)?", typst, re.DOTALL)
    if not (found and html.startswith("<math")):
        return None
    return Formula(html, OLD_SYMBOL.sub(lambda symbol: RENAMED.get(symbol[0], symbol[0]), found[1]))


def _cross_references(citations: list[Element]) -> list[Element]:
    """Links with no text, which they get once the figures are numbered. A minus before the @ asks for the number."""
    inlines: list[Element] = []
    for item in citations:
        classes = ["number"] * (item["citationMode"]["t"] == "SuppressAuthor")
        name = item["citationId"][0].lower() + item["citationId"][1:]
        link = {"t": "Link", "c": [["", classes, []], [], [f"#{name}", ""]]}
        prefix = [*item["citationPrefix"], {"t": "Space"}] if item["citationPrefix"] else []
        inlines += [*([{"t": "Str", "c": ", "}] if inlines else []), *prefix, link, *item["citationSuffix"]]
    return inlines


def _read(written: str, change: Callable[[Element], Element] | None = None) -> Element:
    return json.loads(written, object_hook=change)


def _run(article: Article, source: str, *options: str) -> str:
    command = [find()[0], f"--data-dir={os.devnull}", *options]  # with none of this machine's own settings
    done = subprocess.run(command, input=source.encode(errors="replace"), capture_output=True, check=False)
    said = done.stderr.decode(errors="replace")
    if done.returncode:
        raise UserError(f"Pandoc cannot read {article.file}: {' '.join(said.split())[:400]}")
    for pattern, (written, problem) in WARNINGS.items():
        if found := pattern.search(said):
            raise article.mistake(written.format(found[1]), problem.format(found[1]))
    return done.stdout.decode()
