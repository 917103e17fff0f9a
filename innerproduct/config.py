"""The settings of a run: the defaults, overridden by the user's files, checked before any work."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from innerproduct import limits, typed_yaml
from innerproduct.errors import UserError, suggest
from innerproduct.files import read_memo
from innerproduct.paths import CACHE, DEFAULT_CONFIG, OWN_CONFIG
from innerproduct.schema import check, defaults, load_schema

LAST_CONFIG_FILES = CACHE / "config-files.json"
DTYPES = {
    **dict.fromkeys(["float32", "fp32", "f32", "float"], "float32"),
    **dict.fromkeys(["bfloat16", "bf16"], "bfloat16"),
    **dict.fromkeys(["float16", "fp16", "f16", "half"], "float16"),
    "auto": "auto",
}
DEVICES = ["cpu", "cuda", "mps", "auto"]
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
    architecture: str | None = None
    dtype: str = "float32"
    weights: bool = True
    optional: bool = False
    trust_remote_code: bool = False
    series: str | None = None  # the entry's own name, where it gave `revisions`


@dataclass(frozen=True)
class Config:
    files: list[Path]
    settings: dict[str, Any]
    models: list[Entry]
    compare: list[tuple[str, str]]

    @property
    def inputs(self) -> dict[str, Any]:
        return self.settings["inputs"]

    @property
    def own_claims(self) -> list[Path]:
        return [Path(typed).expanduser() for typed in self.settings["claims"]]


def load_config(files: Sequence[Path] = (), overrides: Mapping[str, Any] | None = None) -> Config:
    """Without `files`, a config.yaml in the working directory is the user's file."""
    schema = load_schema("config")
    own_files = list(files) or ([OWN_CONFIG] if OWN_CONFIG.is_file() else [])
    own = [typed_yaml.read(path, schema) for path in own_files]
    if overrides:
        check(dict(overrides), schema, "--config")
        own.append(dict(overrides))
    settings = defaults(schema)
    for layer in [typed_yaml.read(DEFAULT_CONFIG, schema), *own]:
        settings = {
            **settings,
            **{key: settings[key] | value if isinstance(value, dict) else value for key, value in layer.items()},
        }
    settings["device"] = _choice("device", settings["device"], dict(zip(DEVICES, DEVICES, strict=True)))
    _check_encodable(settings)
    models = _entries(settings["models"])
    names = [entry.name for entry in models]
    if any("models" in layer for layer in own) and not any("compare" in layer for layer in own):
        settings["compare"] = [pair for pair in settings["compare"] if set(pair) <= set(names)]
    return Config(list(files), settings, models, [_pair(pair, names) for pair in settings["compare"]])


def current_config(files: Sequence[Path] = ()) -> Config:
    """For commands other than a run: the files named, or else those that the last run here was given."""
    if not files and (named := os.environ.get("INNERPRODUCT_CONFIG")):
        files = [Path(named)]
    return load_config(files or [Path(name) for name in read_memo(LAST_CONFIG_FILES).get("files", [])])


def read_dtype(place: str, typed: str) -> str:
    return _choice(place, typed.strip().removeprefix("torch."), DTYPES)


def read_repo(place: str, typed: str) -> tuple[str, str | None]:
    """The repo's id, and the revision if a pasted address holds one."""
    address = HUB_ADDRESS.fullmatch(typed.strip())
    repo = address["repo"] if address else typed.strip().rstrip("/")
    if not REPO.fullmatch(repo) or ".." in repo or "--" in repo:
        raise UserError(f"{place} is {typed!r}, which is not of the form owner/name. For a folder, use `path:`.")
    return repo, address["revision"] if address else None


def _choice(place: str, typed: str, choices: Mapping[str, str]) -> str:
    if typed.strip().lower() not in choices:
        raise UserError(
            f"{place} is {typed!r}, which is unknown. Use one of: {', '.join(dict.fromkeys(choices.values()))}."
        )
    return choices[typed.strip().lower()]


def _check_encodable(settings: Any, place: str = "") -> None:
    if isinstance(settings, str) and re.search("[\ud800-\udfff]", settings):
        raise UserError(f"{place.lstrip('.')} holds half of a character (a lone surrogate). Type the whole character.")
    if isinstance(settings, dict | list):
        for key, value in settings.items() if isinstance(settings, dict) else enumerate(settings):
            _check_encodable(value, f"{place}[{key}]" if isinstance(key, int) else f"{place}.{key}")


def _entries(listed: list[dict[str, Any]]) -> list[Entry]:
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


def _pair(pair: list[str], names: list[str]) -> tuple[str, str]:
    for name in pair:
        if name not in names:
            raise UserError(f"compare names {name!r}, which is not in `models`. {suggest(name, names)}")
    if pair[0] == pair[1]:
        raise UserError(f"compare sets {pair[0]!r} against itself. Name two different models.")
    return pair[0], pair[1]
