"""From config entries to sources. Every model is checked before any weights are downloaded."""

import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from innerproduct.base.errors import UserError
from innerproduct.base.files import digest
from innerproduct.base.hashes import Hashes
from innerproduct.config.entries import Entry
from innerproduct.sources import checkpoint, fit, headers, hub_cache, model_config
from innerproduct.sources.lock import Lock
from innerproduct.sources.source import MEASURED, SHAPES_ONLY, UNAVAILABLE, Source
from innerproduct.sources.unfetchable import HubDown, Unfetchable


class Resolver:
    def __init__(self, inputs: dict[str, Any], loads_here: bool = True) -> None:
        """`loads_here` is false on a cluster, where this machine's memory says nothing about the workers'."""
        self.inputs = inputs
        self.loads_here = loads_here
        self.lock = Lock()
        self.hashes = Hashes()
        self._to_download: dict[str, list[str]] = {}
        self._files: dict[str, list[str]] = {}
        self._hub_down: HubDown | None = None

    def resolve(self, entries: list[Entry], download: bool = True) -> list[Source]:
        # Local entries first: their mistakes need no network to find.
        ordered = sorted(entries, key=lambda entry: entry.repo is not None)
        sources = {entry.name: self._attempt(entry, self._locate) for entry in ordered}
        for entry in entries:
            if download and entry.name in self._to_download:
                sources[entry.name] = self._attempt(entry, self._download)
        return [sources[entry.name] for entry in entries]

    def _attempt(self, entry: Entry, action: Callable[[Entry], Source]) -> Source:
        try:
            fallback = model_config.find_architecture(entry.architecture) if entry.architecture else None
            try:
                return action(entry)
            except Unfetchable as error:
                if not entry.optional:
                    raise
                if isinstance(error, HubDown):
                    self._hub_down = error
                without = _shapes_only(entry, fallback) if fallback else _source(entry, UNAVAILABLE)
                return replace(without, reason=str(error))
        except UserError as error:
            raise UserError(f"model {entry.name!r}: {error}") from None

    def _locate(self, entry: Entry) -> Source:
        if entry.repo:
            return self._on_hub(entry, entry.repo)
        if entry.path:
            return self._in_folder(entry, Path(entry.path).expanduser().absolute())
        return _shapes_only(entry, model_config.find_architecture(entry.architecture or ""))

    def _in_folder(self, entry: Entry, folder: Path) -> Source:
        if not folder.is_dir():
            # The path stays out of an optional model's reason, which goes into numbers.json.
            named = "its path" if entry.optional else f"its path {entry.path!r}"
            raise Unfetchable(f"{named} is not a folder. Name the folder that holds config.json and the weights.")
        if not entry.weights:
            return _shapes_only(entry, folder / "config.json")
        source = _with_weights(entry, folder)
        weights, names = checkpoint.local_weight_files(folder), checkpoint.names_in(folder)
        hashes = {path.name: self.hashes.sha256(path) for path in weights}
        small = ["config.json", *checkpoint.side_files(names, entry.trust_remote_code)]
        identity = digest(hashes, {name: self.hashes.sha256(folder / name) for name in small})
        stamps = {str(folder / name): self.hashes.stamps[str(folder / name)] for name in [*hashes, *small]}
        return replace(source, identity=identity, weight_hashes=hashes, stamps=stamps)

    def _on_hub(self, entry: Entry, repo: str) -> Source:
        commit = self.lock.commit(repo, entry.revision)
        if commit is None or not hub_cache.is_whole(repo, commit, entry.weights, entry.trust_remote_code):
            commit = self._fetch_small_files(entry, repo, commit or entry.revision)
            self.lock.pin(repo, entry.revision, commit)
        return self._at_commit(entry, repo, commit)

    def _at_commit(self, entry: Entry, repo: str, commit: str) -> Source:
        folder = hub_cache.snapshot(repo, commit)
        if not entry.weights:
            source = _shapes_only(entry, folder / "config.json")
        elif entry.name in self._to_download:
            source = replace(_shapes_only(entry, folder / "config.json"), status=MEASURED, folder=str(folder))
            source = replace(source, files=self._files[entry.name], to_download=self._to_download[entry.name])
        else:
            source = _with_weights(entry, folder)
        return replace(source, commit=commit, identity=commit)

    def _fetch_small_files(self, entry: Entry, repo: str, revision: str) -> str:
        from innerproduct.sources import hub  # slow to import, and a cached commit has no need of it

        if self._hub_down:
            raise self._hub_down
        listing = hub.list_files(repo, revision)
        commit, names = listing.commit, listing.files
        if entry.weights:
            checkpoint.weight_entry(names)
        if "config.json" not in names:
            raise UserError(f"{repo} has no config.json, so it is not a transformers model. Check the repo.")
        settings = model_config.read_model_config(hub.download(repo, commit, "config.json"))
        model_config.check_causal(settings)
        side_files = checkpoint.side_files(names, entry.trust_remote_code)
        wanted = side_files if entry.weights else [name for name in side_files if name.endswith(".py")]
        # The tokenizer's settings come last, as they are the sign that its other files are there.
        for name in sorted(wanted, key=lambda name: name == checkpoint.TOKENIZER_SETTINGS):
            hub.download(repo, commit, name)
        if entry.weights:
            model_config.check_not_quantised(settings)
            checkpoint.check_tokenizer(names)
            if checkpoint.TOKENIZER_SETTINGS not in names:
                mark = hub_cache.absence_mark(repo, commit, checkpoint.TOKENIZER_SETTINGS)
                mark.parent.mkdir(parents=True, exist_ok=True)
                mark.touch()
            folder = hub_cache.snapshot(repo, commit)
            weights = checkpoint.weight_files(names, lambda index: hub.download(repo, commit, index))
            if missing := [name for name in weights if not (folder / name).is_file()]:
                hub.check_access(repo, commit, missing[0])  # a gate may stand only before the weights
                self._check_prompt(folder, settings)
                self._to_download[entry.name], self._files[entry.name] = missing, weights
        return commit

    def _check_prompt(self, folder: Path, settings: dict[str, Any]) -> None:
        """An early warning only: the model's own tokenizer checks again once it is loaded."""
        from tokenizers import Tokenizer

        tokens = 0
        with suppress(Exception):  # `tokenizers` raises nothing more specific
            tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
            tokenizer.no_padding()
            tokens = len(tokenizer.encode(self.inputs["prompt"], add_special_tokens=False))
        fit.check_length("inputs.prompt", tokens, fit.context_length(settings))

    def _download(self, entry: Entry) -> Source:
        from innerproduct.sources import hub

        repo = entry.repo or ""
        commit = self.lock.commit(repo, entry.revision) or ""
        for name in self._to_download.pop(entry.name):
            print(f"{entry.name}: downloading {name} from {repo} at {commit[:12]}", file=sys.stderr)
            hub.download(repo, commit, name)
        return self._at_commit(entry, repo, commit)


def _source(entry: Entry, status: str) -> Source:
    revision = entry.revision if entry.repo else None
    return Source(
        entry.name,
        status,
        entry.dtype,
        entry.trust_remote_code,
        repo=entry.repo,
        revision=revision,
        series=entry.series,
    )


def _shapes_only(entry: Entry, config_file: Path) -> Source:
    settings = model_config.read_model_config(config_file)
    model_config.check_causal(settings)
    architecture = model_config.architecture_digest(settings)
    return replace(
        _source(entry, SHAPES_ONLY),
        config_file=str(config_file.absolute()),
        settings=settings,
        architecture=architecture,
    )


def _with_weights(entry: Entry, folder: Path) -> Source:
    try:
        weights = checkpoint.local_weight_files(folder)
        source = _shapes_only(entry, folder / "config.json")
        settings = model_config.read_model_config(folder / "config.json")
        model_config.check_not_quantised(settings)
        values = sum(headers.count_values(path) for path in weights)
        checkpoint.check_tokenizer(checkpoint.names_in(folder))
    except UserError as error:
        raise UserError(f"{error}\nThe checkpoint is in {folder}") from None
    size = fit.loaded_bytes(values, entry.dtype, settings)
    return replace(
        source, status=MEASURED, folder=str(folder), files=[path.name for path in weights], loaded_bytes=size
    )
