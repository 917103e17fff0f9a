"""Commits of Hub repos as shelves, in the Hugging Face cache. One that was listed before needs no network."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from huggingface_hub import constants

from innerproduct.base.errors import UserError, listing
from innerproduct.base.files import digest, files_under, read_memo, to_json, write
from innerproduct.sources.checkpoint import TOKENIZER_SETTINGS, has_tokenizer
from innerproduct.sources.lock import Lock
from innerproduct.sources.repo_files import RepoFiles
from innerproduct.sources.unfetchable import HubDown, PartMissing, Unfetchable

Found = TypeVar("Found")


class Snapshots:
    def __init__(self, lock: Lock) -> None:
        self.lock = lock
        self._down: HubDown | None = None

    def use(self, repo: str, revision: str, look: Callable[[str, RepoFiles], Found]) -> Found:
        """`look` is given the locked commit and its files. A revision is locked only once it has proved usable."""
        commit = self.lock.commit(repo, revision)
        try:
            commit, shelf = self._listed(repo, commit or revision)
        except Unfetchable as unlisted:
            if commit is None:
                raise
            try:
                return look(commit, _cached(repo, commit))
            except UserError as error:
                missing = error.files if isinstance(error, PartMissing) else []
                raise (_not_cached(missing, unlisted) if missing else unlisted) from None
        found = look(commit, shelf)
        self.lock.pin(repo, revision, commit)
        return found

    def check_access(self, repo: str, commit: str, names: list[str]) -> None:
        """A gate may stand only before the weights."""
        try:
            self._ask(lambda hub: hub.check_access(repo, commit, names[0]))
        except HubDown as error:
            raise _not_cached(names, error) from None

    def _listed(self, repo: str, revision: str) -> tuple[str, RepoFiles]:
        """A commit's listing is remembered, which also spares a run with nothing to do a slow import."""
        memo = read_memo(_memo_file(repo, revision))
        if memo.keys() != {"commit", "folder", "files", "values"}:
            memo = vars(self._ask(lambda hub: hub.list_files(repo, revision)))
            with suppress(OSError):
                write(_memo_file(repo, memo["commit"]), to_json(memo))
        download = partial(self._download, repo, memo["commit"])
        return memo["commit"], RepoFiles(Path(memo["folder"]), memo["files"], download=download, values=memo["values"])

    def _download(self, repo: str, commit: str, name: str) -> None:
        try:
            self._ask(lambda hub: hub.download(repo, commit, name))
        except HubDown as error:
            raise _not_cached([name], error) from None

    def _ask(self, request: Callable[[Any], Found]) -> Found:
        from innerproduct.sources import hub

        if self._down:
            raise self._down
        try:
            return request(hub)
        except HubDown as error:
            self._down = error
            raise


def check_cached_tokenizer(repo: str, commit: str, shelf: RepoFiles) -> None:
    """Its settings decide whether a BOS token is added, so they must be there, or be known not to exist."""
    from huggingface_hub import try_to_load_from_cache

    name = shelf.from_root(TOKENIZER_SETTINGS)
    if try_to_load_from_cache(repo, name, revision=commit) is None:
        raise PartMissing(name, [name])
    if not has_tokenizer(shelf.names):
        raise PartMissing(name, ["the tokenizer's vocabulary"])


def _cached(repo: str, commit: str) -> RepoFiles:
    """Only what is on this machine, for a commit that was downloaded without being listed here."""
    from innerproduct.sources.hub import snapshot_folder

    folder = snapshot_folder(repo, commit)
    return RepoFiles(folder, list(files_under(folder)))


def _not_cached(files: list[str], error: Unfetchable) -> Unfetchable:
    return type(error)(f"the cache lacks {listing(files, 3)}: {error}")


def _memo_file(repo: str, commit: str) -> Path:
    name = digest(str(Path(constants.HF_HUB_CACHE).absolute()), repo, commit)
    return Path(constants.HF_ASSETS_CACHE, "innerproduct", f"{name}.json")
