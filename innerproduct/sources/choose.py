"""Which of the checkpoints in a folder or repo an entry means, and which files that leaves unread."""

import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import PurePosixPath

from innerproduct.base.errors import UserError, listing, suggest
from innerproduct.config.addresses import TAG
from innerproduct.config.entries import Entry
from innerproduct.formats.container import CONFIG, Container
from innerproduct.formats.registry import CONTAINERS, TRANSFORMERS
from innerproduct.sources.repo_files import RepoFiles
from innerproduct.sources.unfetchable import Unfetchable

NO_CONFIG = f"it has no {CONFIG}, so it is not a transformers model. Check its name, or save that file there."
WEIGHTS_FILE = re.compile(r"[^/.][^/]*\.(safetensors|gguf|bin|pt|pth|ckpt|h5|msgpack|onnx|npz)", re.IGNORECASE)
TRAINING_STATE = re.compile(r"training_args|optimizer|scheduler|scaler|rng_state")
SINGLE_FILES = [container for container in CONTAINERS if container.self_contained]


def choose(entry: Entry, files: RepoFiles) -> tuple[Container, str]:
    """The format, and the file that stands for the checkpoint."""
    found = {container: names for container in CONTAINERS if (names := container.find(files.names))}
    if entry.base:
        found = {container: names for container, names in found.items() if container.is_adapter and not entry.file}
        if not found:
            raise UserError("it has a `base`, but no adapter_config.json, so it is not an adapter. Remove `base`.")
    elif entry.file:
        return _format_of_file(entry.file, files.names, bool(entry.repo)), entry.file
    elif CONFIG in files.names and not entry.weights:
        return TRANSFORMERS, CONFIG
    if not found:
        raise _nothing_to_read(entry, files)
    container, names = next(iter(found.items()))
    if container.self_contained and len(names) > 1:
        raise UserError(f"it holds several models. Name one, by its whole path or as `file`: {listing(names, 30)}.")
    return container, names[0]


def not_read(names: Collection[str], read: Collection[str]) -> list[str]:
    weights = (name for name in names if WEIGHTS_FILE.fullmatch(name) and not TRAINING_STATE.match(name))
    return [name for name in weights if name not in read]


def with_tag_resolved(entry: Entry, listed: Collection[str]) -> Entry:
    """The tag of owner/name:Q4_K_M ends a file's name, or is its folder's. Letter case does not matter."""
    if not (entry.file or "").startswith(TAG):
        return entry
    tag, folders = str(entry.file).removeprefix(TAG), dict[PurePosixPath, list[str]]()
    for path in map(PurePosixPath, listed):
        folders.setdefault(path.parent, []).append(path.name)
    models = [folder / name for folder, names in folders.items() for kind in SINGLE_FILES for name in kind.find(names)]
    ends = re.compile(rf"(^|[-._/]){re.escape(tag)}((-\d+-of-\d+)?(\.[a-z]+)?$|/)", re.IGNORECASE)
    if len(meant := [path for path in models if ends.search(str(path))]) != 1:
        choices = f"Name one by its whole path: {listing(map(str, meant or models), 30)}." if models else ""
        raise Unfetchable(f"it has {'several files' if meant else 'no file'} for the tag {tag!r}. {choices}".strip())
    return replace(entry, file=meant[0].name, subfolder=meant[0].parent.as_posix() if meant[0].parent.parts else None)


def _format_of_file(file: str, names: Collection[str], on_hub: bool) -> Container:
    """A file on this machine may have any name, as those in Ollama's store do."""
    if file not in names:
        models = [name for container in SINGLE_FILES for name in container.find(names)]
        raise Unfetchable(f"it has no file {file!r}. {suggest(file, models)}")
    known = [container for container in SINGLE_FILES if container.find([file])]
    if on_hub and not known:
        raise UserError(f"its `file` is {file!r}, which is not a whole model in one file. Remove or mend `file`.")
    return (known or SINGLE_FILES)[0]


def _nothing_to_read(entry: Entry, files: RepoFiles) -> UserError:
    others = not_read(files.names, [])
    if shards := [name for name in others if re.search(r"-\d+-of-\d+\.", name)]:
        return UserError(f"it holds {listing(shards, 2)}, but no index of them. Copy the .index.json file as well.")
    if folders := files.folders_with_models:
        return UserError(f"it holds no weights at its top. Name one of its folders as `subfolder`: {listing(folders)}.")
    if not entry.weights:
        return UserError(NO_CONFIG)
    return UserError(
        f"it holds no weights{f' that are read here, only {listing(others, 3)}' if others else ''}. Add "
        "model.safetensors, pytorch_model.bin or a GGUF file, or set `weights: false` for shapes only."
    )
