"""Claims files. What stands at the top of a file holds for each claim that does not say otherwise."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from innerproduct.base.errors import UserError, check_format, suggest
from innerproduct.claims.printed import read_number
from innerproduct.config import typed_yaml
from innerproduct.config.entries import read_dtype, read_repo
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


def read_claims(file: Path) -> list[Claim]:
    schema = load_schema("claims")
    shared = typed_yaml.read(file, schema)
    check_format(file, shared.pop("format", FORMAT), FORMAT)
    claims = []
    for index, own in enumerate(shared.pop("claims")):
        fields = {"source": file.stem, **shared, **own, "inputs": shared.get("inputs", {}) | own.get("inputs", {})}
        fields.setdefault("id", f"{file.stem}/{index + 1}")
        origin = f"{file}: claim {fields['id']!r}"
        try:
            claims.append(Claim(origin=origin, **_normalised(fields)))
        except UserError as error:
            raise UserError(f"{origin}: {error}") from None
    return claims


def read_all(files: list[Path]) -> list[Claim]:
    claims: dict[str, Claim] = {}
    for claim in (claim for file in files for claim in read_claims(file)):
        if claims.setdefault(claim.id, claim) is not claim:
            raise UserError(f"{claim.origin} has the same id as an earlier claim. Give each its own `id`.")
    return list(claims.values())


def check_claims(claims: list[Claim], steps: set[str], inputs: set[str]) -> None:
    """As much as can be checked before anything is measured."""
    for claim in claims:
        for name in claim.inputs.keys() - inputs:
            raise UserError(f"{claim.origin}: no step reads an input {name!r}. {suggest(name, inputs)}")
        first, known = (
            split_path(claim.number)[0]["key"] or "",
            steps | {"status", "source"} if claim.subject else ROOTS,
        )
        if first not in known:
            hint = "Say which model it is about, with `model:`." if first in steps else suggest(first, known)
            raise UserError(f"{claim.origin}: {claim.number} names no number: there is no {first!r}. {hint}")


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
