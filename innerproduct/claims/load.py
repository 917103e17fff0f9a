"""Claims files. What stands at the top of a file holds for each claim that does not say otherwise."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from innerproduct.base import limits
from innerproduct.base.errors import UserError, check_format
from innerproduct.base.paths import PUBLISHED_CLAIMS
from innerproduct.claims import markdown
from innerproduct.claims.notation import read_number
from innerproduct.config import typed_yaml
from innerproduct.config.entries import read_dtype, read_repo
from innerproduct.config.names import own_names
from innerproduct.config.schema import load_schema
from innerproduct.results.numbers import split_path
from innerproduct.sources.model_config import find_architecture

FORMAT = 1
ROOTS = {"models", "foundations", "comparisons", "identical_weights", "inputs", "provenance"}


@dataclass(frozen=True)
class Claim:
    id: str
    origin: str  # for messages
    number: str
    published: Any
    own: bool = True  # not one that the workflow ships
    bare: bool = False  # a word in running text, which cannot show a token's leading space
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
    inputs: dict[str, Any] = field(default_factory=dict)

    @property
    def subject(self) -> str | None:
        return self.model or self.repo or (self.architecture and Path(self.architecture).name) or self.revision


def read_claims(file: Path, models: Collection[str] = ()) -> list[Claim]:
    if file.suffix.lower() in markdown.ENDINGS:
        return [claim for claim, _ in read_article(file, article_text(file), models)]
    own = not file.is_relative_to(PUBLISHED_CLAIMS)
    shared = typed_yaml.read(file, own_names().schema("claims") if own else load_schema("claims"))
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


def read_article(file: Path, text: str, models: Collection[str]) -> list[tuple[Claim, markdown.Marked]]:
    found, on_line = [], Counter[int]()
    for marked in markdown.find_marked(text, str(file), {*models, *ROOTS}):
        origin = f"{file}:{marked.line}"
        try:
            split_path(marked.number)
        except UserError as error:
            raise UserError(f"{origin}: {error}") from None
        on_line[marked.line] += 1
        name = f"{file.name}:{marked.line}" + (f"#{on_line[marked.line]}" if on_line[marked.line] > 1 else "")
        about: dict[str, Any] = {"source": file.name, "where": f"line {marked.line}", "model": marked.model}
        found.append((Claim(name, origin, marked.number, marked.text, bare=not marked.value.quoted, **about), marked))
    if not found:
        example = "9.4%<!-- smollm2: rank.target.probability -->"
        raise UserError(f"{file} holds no claim, so nothing was checked. Mark a value as in {example}.")
    return found


def read_all(files: list[Path], models: Collection[str] = ()) -> list[Claim]:
    claims: dict[str, Claim] = {}
    for place, file in enumerate(files, start=1):
        # Each chapter of a book can be an index.qmd.
        twin = file.suffix.lower() in markdown.ENDINGS and file.name in [one.name for one in files[: place - 1]]
        for claim in read_claims(file, models):
            claim = replace(claim, id=f"{place}/{claim.id}") if twin else claim
            if claims.setdefault(claim.id, claim) is not claim:
                raise UserError(f"{claim.origin} has the same id as an earlier claim. Give each its own `id`.")
        if sum(claim.own for claim in claims.values()) > limits.CLAIMS:
            raise UserError(
                f"with {file}, there are more claims than the limit of {limits.CLAIMS:,}. Split the config."
            )
    return list(claims.values())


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
