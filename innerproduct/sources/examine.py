"""Make a source of the checkpoint that a folder or commit holds. Only small files are downloaded here."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from innerproduct.base.errors import UserError, listing
from innerproduct.base.hashes import Stamp, stamp
from innerproduct.config.entries import Entry
from innerproduct.formats.container import CONFIG, BaseName, ModelConfig
from innerproduct.formats.registry import CONTAINERS
from innerproduct.sources import fit, model_config, side_files
from innerproduct.sources.choose import NO_CONFIG, choose, not_read
from innerproduct.sources.repo_files import RepoFiles, local_files
from innerproduct.sources.source import MEASURED, SHAPES_ONLY, Source


def blank_source(entry: Entry, status: str) -> Source:
    return Source(
        entry.name,
        status,
        entry.dtype,
        trust_remote_code=entry.trust_remote_code,
        repo=entry.repo,
        revision=entry.revision if entry.repo or entry.series else None,
        series=entry.series,
        subfolder=entry.subfolder,
    )


def shapes_only(entry: Entry, config_file: Path) -> Source:
    settings = model_config.read_model_config(config_file)
    model_config.check_causal(settings)
    return _with_settings(replace(blank_source(entry, SHAPES_ONLY), config_file=str(config_file.absolute())), settings)


def other_weights(source: Source) -> list[Source]:
    """Each other checkpoint in a folder of which the user named no file, since another program may prefer it.

    One that cannot be read has a `fault`.
    """
    if source.repo or source.file_named or source.base or not source.not_read:
        return []
    files, others = local_files(Path(source.folder)), []
    for container in (container for container in CONTAINERS if not container.is_adapter):
        for names in (names for names in container.checkpoints(files.names, files.get) if names != source.files):
            other = replace(source, format=container, files=names, not_read=[], passed_over=[], notes=[], fault=None)
            other = replace(other, config_file="", tokenizer_folder="") if container.self_contained else other
            try:
                others.append(_described(other))
            except UserError as error:
                others.append(replace(other, fault=str(error)))
    return others


class Examiner:
    """`source` grows as it goes, so that a checkpoint which proves damaged is still described as far as it can be."""

    def __init__(self, entry: Entry, files: RepoFiles, find_base: Callable[[BaseName], Source]) -> None:
        self.entry, self.files, self.find_base = entry, files, find_base
        self.source = blank_source(entry, MEASURED)
        self.small: dict[str, Path] = {}  # the files that were read besides the weights
        self.chat: dict[str, Path] = {}
        self.looked_into: dict[str, Stamp] = {}  # each file as it was before settings were taken from it

    def examine(self) -> None:
        entry, files = self.entry, self.files
        container, name = choose(entry, files)
        if base_name := container.base_name(self._get):
            self._stand_on(self.find_base(base_name))
        elif not container.self_contained:
            if CONFIG not in files.names:
                raise UserError(NO_CONFIG)
            self.source = shapes_only(entry, self._get(CONFIG))
            if not entry.weights:
                for code in side_files.code_files(files.names) if entry.trust_remote_code else []:
                    self._get(code)
                return
        self._set(status=MEASURED, format=container, folder=str(files.folder), file_named=bool(entry.file))
        if not container.self_contained:
            self._side_files()
        self._weights(container.files(name, files.names, files.get))
        if not entry.weights and not self.source.to_download:
            self._set(status=SHAPES_ONLY, folder="", files=[], notes=[], not_read=[])

    def _stand_on(self, base: Source) -> None:
        self.source = _with_settings(self.source, base.settings)
        self._set(base=base, config_file=base.config_file, loaded_bytes=base.loaded_bytes)
        self._set(trust_remote_code=base.trust_remote_code, code_commits=base.code_commits)
        self._note(*(f"Its base: {note}" for note in base.notes))

    def _side_files(self) -> None:
        """Training often saves the tokenizer once, above its checkpoints."""
        own, code = self.files, self.source.trust_remote_code
        holders = [folder for folder in (own, own.above) if side_files.has_tokenizer(folder.names)]
        holder, start = (own, "") if not holders or holders[0] is own else (holders[0], "../")
        if holders or self.source.base is None:
            side_files.check_tokenizer(holder.names)
            self._set(tokenizer_folder=str(holder.folder))
        if holder is not own:
            self._note("It has no tokenizer of its own, so the one in the folder above it is used.")
        for prefix, folder in {"": own, start: holder}.items():
            self.small |= {prefix + name: folder.get(name) for name in side_files.tokenizer_files(folder.names, code)}
            self.chat |= {prefix + name: folder.get(name) for name in side_files.chat_files(folder.names)}

    def _weights(self, names: list[str]) -> None:
        files, lacking = self.files, self.files.lacking(names)
        self._set(files=names, to_download=[*map(files.from_root, lacking)], not_read=not_read(files.names, names))
        self.looked_into |= {str(path): stamp(path) for path in self.source.paths if not lacking}
        if not (lacking and self.source.format.self_contained):
            self.source = _described(self.source, files.values)
        if not self.source.base and any(kind.is_adapter and kind.find(files.names) for kind in CONTAINERS):
            self._note("An adapter lies beside the whole model, and was not merged into it. For that, give a `base`.")
        if not (self.entry.repo or self.entry.file or self.source.base):
            self._name_the_others()

    def _name_the_others(self) -> None:
        files, source = self.files, self.source
        found = {kind: kind.checkpoints(files.names, files.get) for kind in CONTAINERS if not kind.is_adapter}
        self._set(passed_over=[names for names in found[source.format] if names != source.files])
        if others := [names[0] for sets in found.values() for names in sets if names != source.files]:
            self._note(
                f"The weights were read from {listing(source.files, 1)}, and not from {listing(others)} beside it."
            )

    def _get(self, name: str) -> Path:
        self.small[name] = path = self.files.get(name)
        self.looked_into[str(path)] = stamp(path)
        return path

    def _note(self, *notes: str) -> None:
        self._set(notes=[*self.source.notes, *notes])

    def _set(self, **changes: Any) -> None:
        self.source = replace(self.source, **changes)


def _described(source: Source, listed_values: int = 0) -> Source:
    """With what its format finds in its files. Until they are downloaded, the Hub's count of weights serves."""
    found = source.format.describe(source)
    if source.format.self_contained:
        model_config.check_settings(source.files[0], found.settings)
    source = replace(_with_settings(source, found.settings), notes=[*found.notes, *source.notes])
    if source.base:
        return replace(source, runtime=source.base.runtime)
    loaded_bytes = fit.loaded_bytes(found.values or listed_values, source.dtype, found.settings)
    notes = [*source.notes, *filter(None, [found.runtime.caveat])]
    return replace(source, runtime=found.runtime, loaded_bytes=loaded_bytes, notes=notes)


def _with_settings(source: Source, settings: ModelConfig) -> Source:
    return replace(source, settings=settings, architecture=model_config.architecture_digest(settings))
