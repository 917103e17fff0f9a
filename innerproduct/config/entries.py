"""The models of the config, as people type them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from innerproduct.base import limits
from innerproduct.base.errors import UserError

DTYPES = {
    **dict.fromkeys(["float32", "fp32", "f32", "float"], "float32"),
    **dict.fromkeys(["bfloat16", "bf16"], "bfloat16"),
    **dict.fromkeys(["float16", "fp16", "f16", "half"], "float16"),
    "auto": "auto",
}
HUB_ADDRESS = re.compile(
    r"(?:https?://)?(?:www\.)?(?:huggingface\.co|hf\.co)/(?P<repo>[^/?#]+(?:/[^/?#]+)?)"
    r"(?:/(?:tree|blob|commit|resolve)/(?P<revision>refs/pr/\d+|[^/?#]+))?.*",
    re.IGNORECASE,
)
REPO = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?", re.ASCII)


@dataclass(frozen=True)
class Entry:
    """One model of the config."""

    name: str
    repo: str | None = None
    revision: str = "main"
    path: str | None = None
    file: str | None = None
    subfolder: str | None = None
    base: str | None = None
    architecture: str | None = None
    dtype: str = "float32"
    weights: bool = True
    optional: bool = False
    trust_remote_code: bool = False
    series: str | None = None  # the entry's own name, where it gave `revisions`


def read_dtype(place: str, typed: str) -> str:
    return read_choice(place, typed.strip().removeprefix("torch."), DTYPES)


def read_repo(place: str, typed: str) -> tuple[str, str | None]:
    """The repo's id, and the revision if a pasted address holds one."""
    address = HUB_ADDRESS.fullmatch(typed.strip())
    repo = address["repo"] if address else typed.strip().rstrip("/")
    if not REPO.fullmatch(repo) or ".." in repo or "--" in repo:
        raise UserError(f"{place} is {typed!r}, which is not of the form owner/name. For a folder, use `path:`.")
    return repo, address["revision"] if address else None


def read_choice(place: str, typed: str, choices: Mapping[str, str]) -> str:
    if typed.strip().lower() not in choices:
        raise UserError(
            f"{place} is {typed!r}, which is unknown. Use one of: {', '.join(dict.fromkeys(choices.values()))}."
        )
    return choices[typed.strip().lower()]


def read_entries(listed: list[dict[str, Any]]) -> list[Entry]:
    entries = [entry for typed in listed for entry in _expand(typed)]
    if len(entries) > limits.MODELS:
        raise UserError(f"models stands for {len(entries)} models; the limit is {limits.MODELS}. Split the config.")
    seen: set[str] = set()
    for entry in entries:
        # Names become folders, and some file systems ignore case.
        if entry.name.lower() in seen:
            raise UserError(f"models has two entries with the name {entry.name!r}. Give each its own name.")
        seen.add(entry.name.lower())
    return entries


def _expand(typed: dict[str, Any]) -> list[Entry]:
    place = f"model {typed['name']!r}"
    fields = dict(typed)
    revisions = fields.pop("revisions", None)
    if "repo" in typed and "path" in typed:
        raise UserError(f"{place} has both `repo` and `path`. Keep one.")
    if not typed.keys() & {"repo", "path", "architecture"}:
        raise UserError(f"{place} needs one of `repo`, `path` or `architecture`.")
    if "repo" not in typed and typed.keys() & {"revision", "revisions"}:
        raise UserError(f"{place} has a revision but no `repo`. Revisions belong to models on the Hub.")
    if revisions and "revision" in typed:
        raise UserError(f"{place} has both `revision` and `revisions`. Keep one.")
    if "architecture" in typed and typed.keys() & {"repo", "path"} and not typed.get("optional"):
        raise UserError(
            f"{place} has `architecture` beside `repo` or `path`, where it is only a fallback. "
            "Add `optional: true`, or keep one of them."
        )
    if "dtype" in typed:
        fields["dtype"] = read_dtype(f"{place}: dtype", typed["dtype"])
    if "repo" in typed:
        fields["repo"], pasted = read_repo(f"{place}: repo", typed["repo"])
        fields["revision"] = typed.get("revision", pasted or "main").strip()
    entry = Entry(**fields)
    if not revisions:
        return [entry]
    return [
        replace(entry, name=f"{entry.name}@{revision}", revision=revision, series=entry.name)
        for revision in map(str.strip, revisions)
    ]
