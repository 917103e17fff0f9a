"""Models that are named as a person types them, with no config: a folder, a GGUF file, or an address on the Hub."""

import os
from pathlib import Path

from innerproduct.base.errors import UserError
from innerproduct.base.terminal import say
from innerproduct.config.addresses import HUB_ADDRESS, read_address
from innerproduct.config.entries import read_entries
from innerproduct.config.fields import ModelEntry
from innerproduct.config.schema import default_config
from innerproduct.sources.resolve import Resolver
from innerproduct.sources.source import Source

Typed = str | os.PathLike[str]


def model_entry(name: str, typed: Typed, dtype: str = "float32") -> ModelEntry:
    """As under `models:` in a config. A path that exists comes before a repo of the same name."""
    text, entry = os.fspath(typed), ModelEntry(name=name, dtype=dtype)
    if text and (path := Path(text).expanduser()).exists():
        entry["path"] = str(path.absolute())
        if len(entries := read_entries([entry])) > 1 or entries[0].series:
            raise UserError(f"{entry['path']} holds the checkpoints of a training run. Name one, such as its last.")
        return entry
    address, _, revision = text.partition("@")
    if not isinstance(typed, str) or not _is_on_hub(address, bool(revision)):
        raise UserError(f"{text!r} does not exist. Name a folder, a GGUF file, or a repo as owner/name@revision.")
    entry["repo"] = address
    return {**entry, "revision": revision} if revision else entry


def resolve_typed(*entries: ModelEntry, memory: int | None = None) -> list[Source]:
    """Of `model_entry`. Nothing is locked or hashed. Every model is checked before any weights are downloaded."""
    resolver = Resolver(default_config()["inputs"], memory=memory, pinned=False)
    try:
        sources = resolver.resolve(read_entries(list(entries)))
    except UserError as error:
        repos = [entry["repo"] for entry in entries if "repo" in entry and f"model {entry['name']!r}" in str(error)]
        hints = [f"No folder here is called {repo!r}, so it was taken for a repo." for repo in repos]
        raise UserError("\n".join([str(error), *hints])) from None
    for source in sources:
        for note in source.notes:
            say(f"{source.name}: {note}")
    return sources


def _is_on_hub(text: str, has_revision: bool) -> bool:
    """A mistyped path must not be sent to the Hub, where it might even name somebody's repo."""
    try:
        address = read_address("", text)
    except UserError:
        return bool(HUB_ADDRESS.match(text))  # for its own message
    owner = text.partition("/")[0]
    return not address.repo.lower().endswith(".gguf") and (has_revision or owner == text or not Path(owner).is_dir())
