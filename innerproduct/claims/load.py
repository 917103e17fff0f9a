"""Read claims from YAML files and from articles, and find the mistakes that show before anything is measured."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from innerproduct.base import limits
from innerproduct.base.errors import UserError, check_format, listing, suggest
from innerproduct.base.paths import PUBLISHED_CLAIMS
from innerproduct.claims.markdown import Finder, Mark
from innerproduct.claims.notation import Unreadable, read_all_numbers, read_number
from innerproduct.claims.passages import parse
from innerproduct.config import typed_yaml
from innerproduct.config.article import Article
from innerproduct.config.entries import read_dtype, read_repo
from innerproduct.config.fields import Inputs
from innerproduct.config.schema import load_schema
from innerproduct.config.steps import Step, find_steps, own_inputs
from innerproduct.results.numbers import split_path
from innerproduct.results.stored import Measurements, Published
from innerproduct.sources.model_config import find_architecture

FORMAT = 1
ROOTS = {"models", "foundations", "comparisons", "identical_weights", "inputs", "provenance", "series"}
MARKDOWN = (".md", ".qmd", ".markdown", ".rmd", ".mdx")
# Quarto's way, R Markdown's, and that of an article which is the report.
INCLUDE = re.compile(
    r"""\{\{<\s*include\s+["']?(?P<quarto>[^"'>\r\n]+?)["']?\s*>\}\}(?!\})"""
    r"""|```+ *\{r[^}\r\n]*\bchild *= *["'](?P<knitr>[^"']+)["']"""
    r"""|\{%-?\s*include\s+["'](?P<jinja>[^"']+)["']"""
)


@dataclass(frozen=True)
class Claim:
    id: str
    origin: str  # for messages
    number: str
    published: Published
    own: bool = True  # not one that the workflow ships
    bare: bool = False  # a word in running text, which cannot show a token's leading space
    in_article: bool = False
    understood: bool = True  # false for a comment that only looks like a claim
    source: str = ""
    where: str | None = None
    plus: str | None = None
    among: bool = False
    allowance: str | None = None
    because: str | None = None
    model: str | None = None
    repo: str | None = None
    revision: str | None = None
    architecture: str | None = None
    dtype: str | None = None
    inputs: Inputs = field(default_factory=dict)

    @property
    def subject(self) -> str | None:
        return self.model or self.repo or (self.architecture and Path(self.architecture).name) or self.revision

    def step(self, steps: Mapping[str, Step]) -> str | None:
        return step_of(self.number, bool(self.subject), steps) if self.understood else None


def step_of(number: str, of_a_model: bool, steps: Mapping[str, Step]) -> str | None:
    keys = [part["key"] for part in split_path(number)]
    place = 0 if of_a_model else {"foundations": 1, "models": 2}.get(keys[0] or "")
    return next((key for key in keys[place : place + 1] if key in steps), None) if place is not None else None


def caveat_of(number: str, model: str | None, numbers: Measurements, steps: Mapping[str, Step]) -> str | None:
    """What a runtime would do to the model besides, where that bears on this number."""
    keys = [part["key"] or (part["name"] or "").strip('"') for part in split_path(number)]
    name = model or (keys[1] if keys[0] == "models" and keys[1:] else None)
    not_run = name in numbers["models"] and numbers["models"][name]["source"].get("not_run")
    if not_run and (step := step_of(number, bool(model), steps)) and "model" in steps[step].parameters:
        return f"{name} also quantises {' and '.join(not_run)}, and that was not run here"
    return None


def read_all(files: list[Path], models: Collection[str] = ()) -> list[Claim]:
    claims: dict[str, Claim] = {}
    for place, file in enumerate(files, start=1):
        # Each chapter of a book can be an index.qmd.
        twin = is_markdown(file) and file.name in [earlier.name for earlier in files[: place - 1]]
        for claim in read_claims(file, models):
            claim = replace(claim, id=f"{place}/{claim.id}") if twin else claim
            if claims.setdefault(claim.id, claim) is not claim:
                raise UserError(f"{claim.origin} has the same id as an earlier claim. Give each its own `id`.")
        if sum(claim.own for claim in claims.values()) > limits.CLAIMS:
            raise UserError(
                f"with {file}, there are more claims than the limit of {limits.CLAIMS:,}. Split the config."
            )
    return list(claims.values())


def read_claims(file: Path, models: Collection[str] = ()) -> list[Claim]:
    """In a YAML file, what stands at the top holds for each claim that does not say otherwise."""
    if is_markdown(file):
        return claims_of(file, finder_for(models).find(article_text(file)).claims)
    own = not file.is_relative_to(PUBLISHED_CLAIMS)
    shared = typed_yaml.read(file, load_schema("claims"), own_inputs() if own else ())
    check_format(file, shared.pop("format", FORMAT), FORMAT)
    claims = []
    for index, typed in enumerate(shared.pop("claims")):
        fields = {"source": file.stem, **shared, **typed, "inputs": shared.get("inputs", {}) | typed.get("inputs", {})}
        fields.setdefault("id", f"{file.stem}/{index + 1}")
        origin = f"{file}: claim {fields['id']!r}"
        try:
            claims.append(Claim(origin=origin, own=own, **_normalised(fields)))
        except UserError as error:
            raise UserError(f"{origin}: {error}") from None
    return claims


def article_text(file: Path) -> str:
    """With its line ends and any byte order mark, so that it can be written back as it was."""
    try:
        if file.stat().st_size > limits.ARTICLE_BYTES:
            raise UserError(f"{file} is larger than the limit of {limits.ARTICLE_BYTES:,} bytes. Split it.")
        return file.read_bytes().decode()
    except OSError as error:
        raise UserError(f"{file} cannot be read: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise UserError(f"{file} is not UTF-8 text. Save the file as UTF-8.") from None


def is_markdown(file: Path) -> bool:
    return file.suffix.lower() in MARKDOWN


def finder_for(models: Collection[str]) -> Finder:
    return Finder(models, {*ROOTS, *find_steps()})


def claims_of(file: Path, marks: list[Mark]) -> list[Claim]:
    claims, on_line = [], Counter[int]()
    for mark in marks:
        on_line[mark.line] += 1
        claim = Claim(
            id=f"{file.name}:{mark.line}" + (f"#{on_line[mark.line]}" if on_line[mark.line] > 1 else ""),
            origin=f"{file}:{mark.line}",
            number=mark.number,
            published=mark.value.published if mark.value else "?",
            bare=not (mark.value and mark.value.exact),
            in_article=True,
            understood=mark.value is not None,
            source=file.name,
            where=f"line {mark.line}",
            model=mark.model,
        )
        claims.append(claim)
    return claims


def with_includes(file: Path) -> list[Path]:
    """The file, and every Markdown file that becomes a part of it when it is rendered."""
    files = {file.resolve(): file}
    waiting = [file] if is_markdown(file) else []
    while waiting:
        for included in _included(waiting.pop(0), file):
            if is_markdown(included) and files.setdefault(included.resolve(), included) is included:
                waiting.append(included)
    return list(files.values())


def _included(file: Path, document: Path) -> Iterator[Path]:
    text = article_text(file)
    includes = list(INCLUDE.finditer(text))
    examples = parse(text).examples if includes else []
    for found in includes:
        if any(found.start() - 1 in example for example in examples):
            continue
        name, folders = found[found.lastgroup or ""], [document.parent, file.parent]
        if name.startswith("/"):
            folders = [folder for folder in document.absolute().parents if (folder / "_quarto.yml").exists()] or folders
        elif found["jinja"]:
            folders = [document.parent, Path("templates")]
        if present := [folder / name.lstrip("/") for folder in folders if (folder / name.lstrip("/")).is_file()]:
            yield present[0]
        elif not found["jinja"]:  # which may name a shipped template
            raise UserError(f"{file} includes {name}, which is not there, so its claims cannot be checked.")


def claims_files(named: list[Path], models: Collection[str], article: Article | None = None) -> list[Path]:
    """The files that hold the claims of those that are named, each once. The report's own article may have none."""
    if article and not is_markdown(article.file):
        raise UserError(f"report.article is {article.file}, and must be Markdown. Its name should end in .md.")
    finder, files = finder_for(models), dict[Path, Path]()
    for file in [*named, article.file] if article else named:
        parts = with_includes(file)
        holding = [part for part in parts if not is_markdown(part) or finder.find(article_text(part)).claims]
        if not holding and not (article and file == article.file):
            raise no_claims(file)
        files |= {part.resolve(): part for part in holding if part.resolve() not in files}
    return list(files.values())


def no_claims(file: Path) -> UserError:
    example = "9.4%<!-- smollm2: rank.target.probability -->"
    return UserError(f"{file} holds no claim, so nothing in it was checked. Mark a value as in {example}.")


def without_prose(file: Path, models: Collection[str]) -> bytes:
    """Of an article, only each value and its comment, on the same line. It is judged as the article is."""
    if not is_markdown(file):
        return file.read_bytes()
    marks = finder_for(models).find(article_text(file)).claims
    lines = [""] * max((mark.line for mark in marks), default=0)
    for mark in marks:
        if mark.value is None:
            lines[mark.line - 1] += "?<!-- inputs.not_understood -->; "
        else:
            shown = json.dumps(mark.value.published) if mark.value.exact else mark.value.text
            ticks = "`" * (shown.count("`") + 1)
            name = f"{mark.model}: {mark.number}" if mark.model else mark.number
            lines[mark.line - 1] += f"{ticks} {shown} {ticks}<!-- {' '.join(name.splitlines())} -->; "
    return "".join(f"{line.rstrip()}\n" for line in lines).encode()


def check_claim(claim: Claim, steps: Mapping[str, Step]) -> None:
    if not claim.understood:
        return
    if claim.inputs:
        inputs = {name for step in steps.values() for name in step.inputs}
        for name in claim.inputs.keys() - inputs:
            raise UserError(f"{claim.origin}: no step reads an input {name!r}. {suggest(name, inputs)}")
    try:
        first = split_path(claim.number)[0]["key"] or ""
    except UserError as error:
        raise UserError(f"{claim.origin}: {error}") from None
    of_a_model = {"status", "source", *(name for name, step in steps.items() if not step.is_foundation)}
    if first not in (known := of_a_model if claim.subject else ROOTS):
        hint = f"{suggest(first, known)} `innerproduct names {first}` searches every name."
        if first in steps:
            alone = steps[first].is_foundation
            hint = f"Write foundations.{first}, with no model." if alone else "Say which model it is about."
        elif first in ROOTS:
            hint = "Leave out the model."
        raise UserError(f"{claim.origin}: {claim.number} names no number: there is no {first!r}. {hint}")


def check_claims(claims: list[Claim], steps: Mapping[str, Step]) -> list[str]:
    """Returns what the user should know of how their values are read."""
    commas, texts = dict[str, None](), list[str]()
    for claim in claims:
        check_claim(claim, steps)
        with suppress(Unreadable):
            numbers = [number for number in read_all_numbers(claim.published) if number.parts["group"] == ","]
            commas |= dict.fromkeys(number.parts["number"] for number in numbers if number.other_reading)
            continue
        if re.match("[0-9]", str(claim.published)) and not claim.in_article:
            texts.append(f"{claim.published!r} in {claim.origin}")
    notes = {
        "A comma before three digits is read as in English, where it parts the thousands: {}.": list(commas),
        "These are not printed numbers, and can only be compared as text: {}.": texts,
    }
    return [note.format(listing(items, 3)) for note, items in notes.items() if items]


def architecture_files(claims: list[Claim]) -> list[Path]:
    names = {claim.architecture for claim in claims if claim.architecture}
    return [find_architecture(name) for name in sorted(names)]


def _normalised(fields: dict[str, Any]) -> dict[str, Any]:
    for key in fields.keys() & {"number", "plus"}:
        fields[key] = fields[key].strip()
        split_path(fields[key])
    if "dtype" in fields:
        fields["dtype"] = read_dtype("dtype", fields["dtype"])
    if "repo" in fields:
        fields["repo"] = read_repo("repo", fields["repo"])[0]
    if "revision" in fields:
        fields["revision"] = fields["revision"].strip().lower()
        if not re.fullmatch("[0-9a-f]{7,40}", fields["revision"]):
            raise UserError("its revision must be a commit, since a branch can move. models.lock has the commit.")
    if "architecture" in fields:
        find_architecture(fields["architecture"])
    if "allowance" in fields and (read_number(fields["allowance"]).value < 0 or "because" not in fields):
        raise UserError("an `allowance` must be positive, and needs `because:` to say what it allows for.")
    return fields
