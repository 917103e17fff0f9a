"""The models of the config, as people type them."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any, cast

from innerproduct.base import limits
from innerproduct.base.errors import UserError, suggest
from innerproduct.config.addresses import read_address
from innerproduct.config.fields import ModelEntry

DTYPES = {
    **dict.fromkeys(["float32", "fp32", "f32", "float"], "float32"),
    **dict.fromkeys(["bfloat16", "bf16"], "bfloat16"),
    **dict.fromkeys(["float16", "fp16", "f16", "half"], "float16"),
    "auto": "auto",
}
CHECKPOINT = re.compile(r"checkpoint-(\d+)")
WEIGHTS = re.compile(r"(adapter_|pytorch_)?model(-\d+-of-\d+)?\.(safetensors|bin)|.*\.gguf")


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
    steps: tuple[str, ...] | None = None  # as listed; without a list, the default ones
    series: str | None = None  # the entry's own name, where it stands for several revisions or checkpoints
    found: bool = False  # in a training run's folder, and not listed by the user
    base_entry: "Entry | None" = None  # the model that `base` names


def read_dtype(place: str, typed: str) -> str:
    return read_choice(place, typed.strip().removeprefix("torch."), DTYPES)


def read_repo(place: str, typed: str) -> tuple[str, str | None]:
    """The repo's id, and the revision if a pasted address holds one."""
    address = read_address(place, typed)
    return address.repo, address.revision


def read_choice(place: str, typed: str, choices: Mapping[str, str]) -> str:
    if typed.strip().lower() not in choices:
        raise UserError(
            f"{place} is {typed!r}, which is unknown. Use one of: {', '.join(dict.fromkeys(choices.values()))}."
        )
    return choices[typed.strip().lower()]


def read_entries(listed: list[ModelEntry]) -> list[Entry]:
    entries = [entry for typed in listed for entry in _expand(typed)]
    if len(entries) > limits.MODELS:
        raise UserError(f"models stands for {len(entries)} models; the limit is {limits.MODELS}. Split the config.")
    seen: set[str] = set()
    for entry in entries:
        # Names become folders, and some file systems ignore case.
        if entry.name.lower() in seen:
            raise UserError(f"models has two entries with the name {entry.name!r}. Give each its own name.")
        seen.add(entry.name.lower())
    return with_bases(entries)


def only(entry: ModelEntry, *keys: str) -> ModelEntry:
    """With its name, and any of these keys."""
    return cast(ModelEntry, {key: value for key, value in entry.items() if key in ("name", *keys)})


def with_bases(entries: list[Entry]) -> list[Entry]:
    """Each adapter takes its base along, so that it can be resolved alone."""
    by_name = {entry.name: entry for entry in entries}

    def linked(entry: Entry, *seen: str) -> Entry:
        if entry.base is None or entry.base_entry:
            return entry
        place = f"model {entry.name!r} has the base {entry.base!r}"
        if entry.base not in by_name:
            others = suggest(entry.base, by_name.keys() - {entry.name})
            raise UserError(f"{place}, which is not in `models`. Add that model, and give its name. {others}")
        if entry.base in (entry.name, *seen):
            raise UserError(f"{place}, which leads back to itself. Name a whole model.")
        if not (by_name[entry.base].repo or by_name[entry.base].path):
            raise UserError(f"{place}, which has no weights. Name a model with a `repo` or a `path`.")
        return replace(entry, base_entry=linked(by_name[entry.base], entry.name, *seen))

    return [linked(entry) for entry in entries]


def _expand(typed: ModelEntry) -> list[Entry]:
    place = f"model {typed['name']!r}"
    fields: dict[str, Any] = dict(typed)
    revisions = fields.pop("revisions", None)
    if "repo" in typed and "path" in typed:
        raise UserError(f"{place} has both `repo` and `path`. Keep one.")
    if not typed.keys() & {"repo", "path", "architecture"}:
        raise UserError(f"{place} needs one of `repo`, `path` or `architecture`.")
    for key in sorted(typed.keys() & {"file", "subfolder", "base"} if not typed.keys() & {"repo", "path"} else []):
        raise UserError(f"{place} has `{key}`, but no `repo` or `path` for it to belong to.")
    some_checkpoints = "path" in typed and all(CHECKPOINT.fullmatch(name.strip()) for name in revisions or [""])
    if "repo" not in typed and typed.keys() & {"revision", "revisions"} and not some_checkpoints:
        raise UserError(
            f"{place} has a revision but no `repo`. Revisions belong to models on the Hub; "
            "under a `path`, `revisions` can only list checkpoint-N folders."
        )
    if revisions and "revision" in typed:
        raise UserError(f"{place} has both `revision` and `revisions`. Keep one.")
    if "architecture" in typed and typed.keys() & {"repo", "path"} and not typed.get("optional"):
        raise UserError(
            f"{place} has `architecture` beside `repo` or `path`, where it is only a fallback. "
            "Add `optional: true`, or keep one of them."
        )
    if "steps" in typed:
        fields["steps"] = tuple(typed["steps"])
    if "dtype" in typed:
        fields["dtype"] = read_dtype(f"{place}: dtype", typed["dtype"])
    if "repo" in typed:
        pasted = read_address(f"{place}: repo", typed["repo"])
        fields |= {"repo": pasted.repo, "revision": typed.get("revision", pasted.revision or "main").strip()}
        fields["subfolder"] = typed.get("subfolder", None if "/" in typed.get("file", "") else pasted.subfolder)
        fields["file"] = typed.get("file", pasted.file)
    inner = PurePosixPath(fields.get("subfolder") or "", fields.get("file") or "")
    if inner.is_absolute() or ".." in inner.parts:
        raise UserError(f"{place} names {str(inner)!r}. `subfolder` and `file` must lie inside the repo or the path.")
    fields["file"], inner = (inner.name, inner.parent) if fields.get("file") else (None, inner)
    fields["subfolder"] = inner.as_posix() if inner.parts else None
    entry = Entry(**fields)
    series = [
        replace(entry, name=f"{entry.name}@{revision}", revision=revision, series=entry.name, found=not revisions)
        for revision in map(str.strip, revisions or _checkpoints(entry))
    ]
    return [each if each.repo else replace(each, subfolder=str(inner / each.revision)) for each in series] or [entry]


def _checkpoints(entry: Entry) -> list[str]:
    """Of a training run's folder that holds no final model."""
    folder = Path(entry.path or "").expanduser() / (entry.subfolder or "")
    with suppress(OSError):
        names = [path.name for path in folder.iterdir()] if entry.path and not entry.file else []
        if not any(WEIGHTS.fullmatch(name) or (name == "config.json" and not entry.weights) for name in names):
            found = [match for name in names if (match := CHECKPOINT.fullmatch(name)) and (folder / name).is_dir()]
            return [match[0] for match in sorted(found, key=lambda match: (int(match[1]), match[0]))]
    return []
