"""What a shelf holds: a whole checkpoint, a GGUF model or an adapter. Only small files are downloaded here."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from innerproduct.base.errors import UserError, listing
from innerproduct.base.hashes import Stamp, stamp
from innerproduct.config.entries import Entry
from innerproduct.formats.gguf.description import describe
from innerproduct.formats.gguf.parts import parts_of
from innerproduct.formats.lora import header as adapter
from innerproduct.formats.packed.header import check_packing, packing_notes
from innerproduct.formats.safetensors import header as headers
from innerproduct.sources import checkpoint, fit, model_config
from innerproduct.sources.checkpoint import CONFIG
from innerproduct.sources.repo_files import RepoFiles
from innerproduct.sources.source import MEASURED, SHAPES_ONLY, Source
from innerproduct.sources.unfetchable import PartMissing

NO_CONFIG = f"it has no {CONFIG}, so it is not a transformers model. Check its name, or save that file there."


def blank_source(entry: Entry, status: str) -> Source:
    revision = entry.revision if entry.repo or entry.series else None
    about = {"repo": entry.repo, "revision": revision, "series": entry.series, "subfolder": entry.subfolder}
    return Source(entry.name, status, entry.dtype, entry.trust_remote_code, **about)  # type: ignore[arg-type]


def shapes_only(entry: Entry, config_file: Path) -> Source:
    settings = model_config.read_model_config(config_file)
    model_config.check_causal(settings)
    return _with_settings(replace(blank_source(entry, SHAPES_ONLY), config_file=str(config_file.absolute())), settings)


class Examiner:
    """`source` grows as it goes, so that a checkpoint which proves damaged is still described as far as it can be."""

    def __init__(self, entry: Entry, shelf: RepoFiles, find_base: Callable[[dict[str, Any]], Source]) -> None:
        self.entry, self.shelf, self.find_base = entry, shelf, find_base
        self.source = replace(blank_source(entry, MEASURED), folder=str(shelf.folder))
        self.small: dict[str, Path] = {}  # the files that were read besides the weights
        self.chat: dict[str, Path] = {}
        self.looked_into: dict[str, Stamp] = {}  # each file as it was before settings were taken from it

    def examine(self) -> None:
        entry, names = self.entry, self.shelf.names
        whole = bool(checkpoint.weight_entries(names)) or (CONFIG in names and not entry.weights)
        if entry.base and (entry.file or adapter.CONFIG not in names):
            raise UserError(f"it has a `base`, but no {adapter.CONFIG}, so it is not an adapter. Remove `base`.")
        if entry.file:
            self._gguf()
        elif adapter.CONFIG in names and (entry.base or not whole):
            self._adapter()
        elif whole:
            self._whole()
        elif checkpoint.gguf_models(names):
            self._gguf()
        elif entry.weights or any(name.endswith(f"/{CONFIG}") for name in names):
            raise checkpoint.no_weights(names)
        else:
            raise UserError(NO_CONFIG)
        if not entry.weights and not self.source.to_download:
            self._set(status=SHAPES_ONLY, folder="", files=[], notes=[], gguf=False)

    def _whole(self) -> None:
        entry, shelf = self.entry, self.shelf
        if CONFIG not in shelf.names:
            raise UserError(NO_CONFIG)
        outline = shapes_only(entry, self._get(shelf, CONFIG))
        self.source = replace(outline, status=MEASURED, folder=str(shelf.folder))
        if not entry.weights:
            for name in checkpoint.code_files(shelf.names) if entry.trust_remote_code else []:
                self._get(shelf, name)
            return
        settings = self.source.settings
        check_packing(settings)
        self._note(*packing_notes(settings))
        if adapter.CONFIG in shelf.names:
            self._note("An adapter lies beside the whole model, and was not merged into it. For that, give a `base`.")
        self._side_files(None)
        self._weights(checkpoint.weight_files(checkpoint.weight_entries(shelf.names)[0], shelf.names, shelf.get))
        if not entry.repo and (others := checkpoint.passed_over(shelf.names, self.source.files, shelf.get)):
            also = listing([files[0] for files in others])
            self._set(passed_over=others)
            self._note(f"The weights were read from {listing(self.source.files, 1)}, and not from {also} beside it.")
        paths = [shelf.folder / name for name in self.source.files]
        values = shelf.values if self.source.to_download else sum(headers.count_values(one, settings) for one in paths)
        self._set(loaded_bytes=fit.loaded_bytes(values, entry.dtype, settings))

    def _gguf(self) -> None:
        name = checkpoint.choose_gguf(self.shelf.names, self.entry.file)
        if self.entry.repo and not name.lower().endswith(".gguf"):
            raise UserError(f"its `file` is {name!r}, but only a GGUF model is one file. Remove `file`.")
        self._set(gguf=True)
        try:
            self._weights(parts_of(name, self.shelf.names))
        except UserError as error:
            raise PartMissing(str(error), [f"a part of {name}"]) from None
        if not self.source.to_download:
            described = describe([self.shelf.folder / part for part in self.source.files])
            model_config.check_settings(name, described.settings)
            self.source = _with_settings(self.source, described.settings)
            self._set(loaded_bytes=fit.loaded_bytes(described.values, self.entry.dtype, described.settings))
            self._note(*described.notes)

    def _adapter(self) -> None:
        shelf = self.shelf
        self._get(shelf, adapter.CONFIG)
        config = adapter.read_adapter(shelf.folder)
        if not (file := next((name for name in adapter.FILES if name in shelf.names), None)):
            raise UserError(f"it holds {adapter.CONFIG}, but none of {', '.join(adapter.FILES)}. Copy that as well.")
        base = self.find_base(config)
        self.source = _with_settings(self.source, base.settings)
        self._set(base=base, config_file=base.config_file, loaded_bytes=base.loaded_bytes)
        self._set(trust_remote_code=base.trust_remote_code, code_commits=base.code_commits)
        self._note("It is a LoRA adapter, merged into its base.", *(f"Its base: {note}" for note in base.notes))
        self._side_files(base)
        self._weights([file])
        if base.settings and not self.source.to_download:
            headers.count_values(shelf.folder / file, {})
            settings, notes = adapter.adapted(shelf.folder / file, base.settings)
            self.source = _with_settings(self.source, settings)
            self._note(*notes)

    def _side_files(self, base: Source | None) -> None:
        """Training often saves the tokenizer once, above its checkpoints."""
        shelf, code = self.shelf, self.source.trust_remote_code
        holders = [one for one in (shelf, shelf.above) if checkpoint.has_tokenizer(one.names)]
        holder, start = (shelf, "") if not holders or holders[0] is shelf else (holders[0], "../")
        if holders or base is None:
            checkpoint.check_tokenizer(holder.names)
            self._set(tokenizer_folder=str(holder.folder))
        if holder is not shelf:
            self._note("It has no tokenizer of its own, so the one in the folder above it is used.")
        for one, prefix in {"": (shelf, ""), start: (holder, start)}.values():
            self.small |= {prefix + name: one.get(name) for name in checkpoint.tokenizer_files(one.names, code)}
            self.chat |= {prefix + name: one.get(name) for name in checkpoint.chat_files(one.names)}

    def _weights(self, files: list[str]) -> None:
        lacking = self.shelf.lacking(files)
        self._set(files=files, to_download=[self.shelf.from_root(name) for name in lacking])
        self.looked_into |= {str(path): stamp(path) for path in self.source.paths if not lacking}

    def _get(self, shelf: RepoFiles, name: str) -> Path:
        self.small[name] = path = shelf.get(name)
        self.looked_into[str(path)] = stamp(path)
        return path

    def _note(self, *notes: str) -> None:
        self._set(notes=[*self.source.notes, *notes])

    def _set(self, **changes: Any) -> None:
        self.source = replace(self.source, **changes)


def _with_settings(source: Source, settings: dict[str, Any]) -> Source:
    return replace(source, settings=settings, architecture=model_config.architecture_digest(settings))
