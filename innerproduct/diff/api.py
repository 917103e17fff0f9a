"""Compare two checkpoints that are named as a person types them, with no config."""

import os
from pathlib import Path

from innerproduct.base.errors import UserError
from innerproduct.base.files import read_text
from innerproduct.base.terminal import say
from innerproduct.config.entries import read_entries
from innerproduct.config.schema import defaults, load_schema
from innerproduct.results.comparison import Comparison
from innerproduct.sources.resolve import Resolver
from innerproduct.sources.source import Source

Typed = str | os.PathLike[str]


def model_entry(name: str, typed: Typed, dtype: str = "float32") -> dict[str, str]:
    """As under `models:` in a config, from a folder, a GGUF file, or a repo with an optional @revision."""
    text, entry = os.fspath(typed), {"name": name, "dtype": dtype}
    if text and (path := Path(text).expanduser()).exists():
        return entry | {"path": str(path.absolute())}
    repo, _, revision = text.partition("@")
    pinned = {"revision": revision} if revision else {}
    if "huggingface.co/" in repo or "hf.co/" in repo:
        return entry | {"repo": repo} | pinned
    parts = repo.split("/")
    file = {"file": parts.pop()} if len(parts) == 3 and repo.lower().endswith(".gguf") else {}
    is_repo = len(parts) <= 2 and all(part[:1].isalnum() for part in parts) and not parts[-1].lower().endswith(".gguf")
    if not isinstance(typed, str) or not is_repo or (len(parts) == 2 and Path(parts[0]).is_dir() and not revision):
        raise UserError(f"{text!r} does not exist. Name a folder, a GGUF file, or a repo as owner/name@revision.")
    return entry | {"repo": "/".join(parts)} | pinned | file


def only_one(typed: dict[str, str]) -> None:
    if len(entries := read_entries([typed])) > 1 or entries[0].series:
        raise UserError(f"{typed['path']} holds the checkpoints of a training run. Name one, such as its last.")


def compare_entries(a: dict[str, str], b: dict[str, str], text: Typed | None, costs: bool, device: str) -> Comparison:
    inputs = defaults(load_schema("config"))["inputs"]
    content = None if text is None else read_text(Path(text).expanduser(), "the text to compare on")
    resolver, sources = Resolver(inputs, pinned=False), dict[str, Source]()
    for typed in sorted((a, b), key=lambda one: "repo" in one):  # a folder's mistakes need no download to find
        only_one(typed)
        try:
            [sources[typed["name"]]] = resolver.resolve(read_entries([typed]))
        except UserError as error:
            hint = (
                f"\nNo folder here is called {typed['repo']!r}, so it was taken for a repo." if "repo" in typed else ""
            )
            raise UserError(f"{error}{hint}") from None
        for note in sources[typed["name"]].notes:
            say(f"{typed['name']}: {note}")
    from innerproduct.diff.comparison import Request, compare_sources  # slow, so only once both are known to be there

    return compare_sources(sources[a["name"]], sources[b["name"]], Request(inputs["prompt"], content, costs, device))
