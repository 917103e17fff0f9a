"""Commits of Hub repos in the Hugging Face cache. One that was listed before needs no network."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from huggingface_hub import constants

from innerproduct.base.errors import UserError, listing
from innerproduct.base.files import digest, files_under, read_memo, to_json, write
from innerproduct.base.terminal import say
from innerproduct.formats.errors import PartMissing
from innerproduct.formats.own_code import TOKENIZER_SETTINGS
from innerproduct.sources.lock import Lock, is_commit
from innerproduct.sources.repo_files import RepoFiles
from innerproduct.sources.side_files import has_tokenizer
from innerproduct.sources.unfetchable import HubDown, Unfetchable

Found = TypeVar("Found")


class Snapshots:
    def __init__(self, lock: Lock) -> None:
        self.lock = lock
        self._down: HubDown | None = None

    def use(self, repo: str, revision: str, look: Callable[[str, RepoFiles], Found]) -> Found:
        """`look` is given the locked commit and its files. A revision is locked only once it has proved usable."""
        commit = self.lock.commit(repo, revision) or self._commit_now(repo, revision)
        try:
            files = self._listed(repo, commit)
        except Unfetchable as unlisted:
            try:
                found = look(commit, _cached(repo, commit))
            except UserError as error:
                missing = error.files if isinstance(error, PartMissing) else []
                raise (_not_cached(missing, unlisted) if missing else unlisted) from None
        else:
            found = look(commit, files)
        self.lock.pin(repo, revision, commit)
        return found

    def check_access(self, repo: str, commit: str, names: list[str]) -> None:
        """A gate may stand only before the weights."""
        try:
            self._ask(lambda hub: hub.check_access(repo, commit, names[0]))
        except HubDown as error:
            raise _not_cached(names, error) from None

    def _commit_now(self, repo: str, revision: str) -> str:
        """While the Hub is out of reach, a branch or tag stands for the commit that it was last seen at."""
        try:
            commit = self._list(repo, revision)["commit"]
        except HubDown:
            if not (commit := _last_seen(repo, revision)):
                raise
            say(f"The Hub cannot be asked, so {repo} at {revision} is taken as it was last seen here: {commit[:12]}.")
            return commit
        with suppress(OSError):
            write(_memo_file(repo, revision), commit)
        return commit

    def _listed(self, repo: str, commit: str) -> RepoFiles:
        """A commit's listing is remembered, which also spares a run with nothing to do a slow import."""
        memo = read_memo(_memo_file(repo, commit))
        if memo.keys() != {"commit", "folder", "files", "values"}:
            memo = self._list(repo, commit)
        return RepoFiles(
            Path(memo["folder"]),
            memo["files"],
            download=partial(self._download, repo, commit),
            read_start=lambda name, size: self._ask(lambda hub: hub.read_start(repo, commit, name, size)),
            values=memo["values"],
        )

    def _list(self, repo: str, revision: str) -> dict[str, Any]:
        memo = vars(self._ask(lambda hub: hub.list_files(repo, revision)))
        with suppress(OSError):
            write(_memo_file(repo, memo["commit"]), to_json(memo))
        return memo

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


def check_cached_tokenizer(repo: str, commit: str, files: RepoFiles) -> None:
    """Its settings decide whether a BOS token is added, so they must be there, or be known not to exist."""
    from huggingface_hub import try_to_load_from_cache

    name = files.from_root(TOKENIZER_SETTINGS)
    if try_to_load_from_cache(repo, name, revision=commit) is None:
        raise PartMissing(name, [name])
    if not has_tokenizer(files.names):
        raise PartMissing(name, ["the tokenizer's vocabulary"])


def _cached(repo: str, commit: str) -> RepoFiles:
    """Only what is on this machine, for a commit that was downloaded without being listed here."""
    from innerproduct.sources.hub import snapshot_folder

    folder = snapshot_folder(repo, commit)
    return RepoFiles(folder, list(files_under(folder)))


def _last_seen(repo: str, revision: str) -> str | None:
    """By innerproduct, or by any program that uses the Hugging Face cache, whichever looked later."""
    from innerproduct.sources.hub import cache_folder

    seen = [file for file in (_memo_file(repo, revision), cache_folder(repo) / "refs" / revision) if file.is_file()]
    commit = max(seen, key=lambda file: file.stat().st_mtime).read_text(errors="replace").strip() if seen else ""
    return commit if is_commit(commit) else None


def _not_cached(files: list[str], error: Unfetchable) -> Unfetchable:
    return type(error)(f"the cache lacks {listing(files, 3)}: {error}")


def _memo_file(repo: str, revision: str) -> Path:
    name = digest(str(Path(constants.HF_HUB_CACHE).absolute()), repo, revision)
    return Path(constants.HF_ASSETS_CACHE, "innerproduct", f"{name}.json")
