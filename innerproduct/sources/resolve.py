"""From config entries to sources. Every model is checked before any weights are downloaded."""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from innerproduct.base.errors import UserError
from innerproduct.base.hashes import Hashes
from innerproduct.config.entries import Entry, with_bases
from innerproduct.config.fields import Inputs
from innerproduct.formats.container import BaseName
from innerproduct.formats.errors import Damaged
from innerproduct.sources import fit, model_config, side_files
from innerproduct.sources.bases import NAME_IT, own_base
from innerproduct.sources.choose import SINGLE_FILES, with_tag_resolved
from innerproduct.sources.examine import Examiner, blank_source, shapes_only
from innerproduct.sources.fetch import fetch
from innerproduct.sources.identity import identify_code, identify_commit, identify_folder
from innerproduct.sources.lock import Lock
from innerproduct.sources.repo_files import RepoFiles, local_files
from innerproduct.sources.snapshots import Snapshots, check_cached_tokenizer
from innerproduct.sources.source import MEASURED, UNAVAILABLE, Source
from innerproduct.sources.unfetchable import Unfetchable

BASES = 8  # adapters on adapters


class Resolver:
    def __init__(self, inputs: Inputs, loads_here: bool = True, memory: int | None = None, pinned: bool = True) -> None:
        """`loads_here` is false on a cluster, where this machine's free memory says nothing about the workers'.

        Without `pinned`, for work that is not kept, the lock is not read and no file is hashed.
        """
        self.inputs, self.loads_here, self.memory = inputs, loads_here, memory
        self.lock = Lock(empty=not pinned)
        self.hashes = Hashes()
        self._hashes = self.hashes if pinned else None
        self._snapshots = Snapshots(self.lock)
        self._tolerated: Collection[str] = ()

    def resolve(
        self, entries: list[Entry], download: bool = True, tolerated: Collection[str] = (), dry_run: bool = False
    ) -> list[Source]:
        """Without `download`, weights are left to `fetch`, unless the source depends on them and this is no dry run.

        A `tolerated` model whose files are damaged gets a `fault` in place of an error.
        """
        self._tolerated, entries = tolerated, with_bases(entries)
        # Local entries first: their mistakes need no network to find.
        ordered = sorted(entries, key=lambda entry: entry.repo is not None)
        sources = {entry.name: self._attempt(entry, partial(self._locate, entry)) for entry in ordered}
        for entry in entries:
            source = sources[entry.name]
            if source.lacks_files and not dry_run and (download or entry.optional or _depends_on_download(source)):
                sources[entry.name] = self._attempt(entry, partial(self._download, entry, source))
        return [sources[entry.name] for entry in entries]

    def _attempt(self, entry: Entry, action: Callable[[], Source]) -> Source:
        try:
            fallback = model_config.find_architecture(entry.architecture) if entry.architecture else None
            try:
                return action()
            except Unfetchable as error:
                if not entry.optional:
                    raise
                without = self._outline(entry, fallback) if fallback else blank_source(entry, UNAVAILABLE)
                return replace(without, reason=str(error))
        except UserError as error:
            raise UserError(f"model {entry.name!r}: {error}") from None

    def _download(self, entry: Entry, source: Source) -> Source:
        fetch(source)
        return self._locate(entry)

    def _locate(self, entry: Entry, depth: int = 0) -> Source:
        if entry.repo:
            return self._snapshots.use(entry.repo, entry.revision, partial(self._on_hub, entry, depth))
        if not entry.path:
            return self._outline(entry, model_config.find_architecture(entry.architecture or ""))
        path = Path(entry.path).expanduser().absolute()
        if path.is_file() and not entry.file and not entry.subfolder:
            if path.suffix in (".safetensors", ".bin", ".json"):
                raise UserError(f"its path is the file {path.name}. Only a GGUF model is one file: name the folder.")
            entry, path = replace(entry, file=path.name), path.parent
        if not path.is_dir():
            # The path stays out of an optional model's reason, which goes into numbers.json.
            named = "its path" if entry.optional else f"its path {entry.path!r}"
            if any(container.find([path.name]) for container in SINGLE_FILES):
                raise Unfetchable(f"{named} names no file. Check its spelling.")
            raise Unfetchable(f"{named} is not a folder. Name the folder that holds config.json and the weights.")
        files = local_files(path, entry.subfolder)
        try:
            return self._in_folder(self._examine(entry, files, depth))
        except UserError as error:
            if isinstance(error, Unfetchable) or depth:
                raise
            raise UserError(f"{error}\nThe checkpoint is in {files.folder}") from None

    def _examine(self, entry: Entry, files: RepoFiles, depth: int) -> Examiner:
        found = Examiner(entry, files, partial(self._base_of, entry, files, depth))
        try:
            found.examine()
        except Damaged as error:
            # In a cache, what is missing may only be waiting to be downloaded.
            if depth or entry.name not in self._tolerated or (entry.repo and not files.download):
                raise
            found.source = replace(found.source, fault=str(error), to_download=[])
        found.source = self._with_code(found.source)
        return found

    def _outline(self, entry: Entry, config_file: Path) -> Source:
        source = self._with_code(shapes_only(entry, config_file))
        return identify_code(source, self._hashes) if entry.trust_remote_code else source

    def _in_folder(self, found: Examiner) -> Source:
        source = found.source
        if source.status != MEASURED and not source.trust_remote_code:
            return source
        if self._hashes and not all(map(self._hashes.knows, source.paths)):
            self._check_memory(source)  # before minutes of hashing
        return identify_folder(found, self._hashes)

    def _on_hub(self, entry: Entry, depth: int, commit: str, whole: RepoFiles) -> Source:
        entry = with_tag_resolved(entry, whole.listed)
        repo, files = entry.repo or "", whole.within(entry.subfolder)
        found = self._examine(entry, files, depth)
        source = found.source
        if source.tokenizer_folder and not files.download:
            check_cached_tokenizer(repo, commit, files if source.tokenizer_folder == source.folder else files.above)
        if source.to_download:
            self._snapshots.check_access(repo, commit, source.to_download)
            if source.format.start_bytes and files.read_start and files.lacking(source.files[:1]):
                start = files.read_start(files.from_root(source.files[0]), source.format.start_bytes)
                source.format.check_start(source.files[0], start)
            self._check_memory(source)
            self._check_prompt(source)
        return identify_commit(found, commit)

    def _base_of(self, entry: Entry, files: RepoFiles, depth: int, named: BaseName) -> Source:
        if depth >= BASES:
            raise UserError("its adapters name each other as their base.")
        base = entry.base_entry or own_base(entry, files.folder, named)
        trusted = base.trust_remote_code or entry.trust_remote_code
        base = replace(base, dtype=entry.dtype, weights=entry.weights, optional=entry.optional)
        try:
            return self._locate(replace(base, trust_remote_code=trusted), depth + 1)
        except UserError as error:
            if depth:
                raise
            name, mend = entry.base or base.repo, "" if entry.base else f" {NAME_IT}"
            raise type(error)(f"its base{f' {name!r}' if name else ''} cannot be used: {error}{mend}") from None

    def _with_code(self, source: Source) -> Source:
        """Code from another repo is locked as weights are."""
        repos = model_config.code_repos(source) if source.trust_remote_code else []
        commits = {repo: self._snapshots.use(repo, "main", _get_code) for repo in repos}
        return replace(source, code_commits=source.code_commits | commits)

    def _check_memory(self, source: Source) -> None:
        if (self.loads_here or self.memory) and not source.fault:
            fit.check_one_block(source, self.memory)

    def _check_prompt(self, source: Source) -> None:
        """An early warning only: the model's own tokenizer checks again once it is loaded."""
        from tokenizers import Tokenizer

        tokens = 0
        with suppress(Exception):  # `tokenizers` raises nothing more specific
            tokenizer = Tokenizer.from_file(str(Path(source.tokenizer_folder or source.folder, "tokenizer.json")))
            tokenizer.no_padding()
            tokens = len(tokenizer.encode(self.inputs["prompt"], add_special_tokens=False))
        fit.check_length("inputs.prompt", tokens, fit.context_length(source.settings))


def _get_code(commit: str, files: RepoFiles) -> str:
    if not [files.get(name) for name in side_files.code_files(files.names)]:
        raise UserError("the repo that its auto_map names has no Python files. Check config.json.")
    return commit


def _depends_on_download(source: Source) -> bool:
    """A GGUF file holds its own settings, and an adapter can change its base's."""
    own = bool(source.to_download and (source.format.self_contained or source.base))
    return own or bool(source.base and _depends_on_download(source.base))
