"""A model of the config, resolved to files."""

from dataclasses import dataclass, field

from innerproduct.base.files import file_sha256
from innerproduct.base.hashes import Stamp
from innerproduct.formats.container import Checkpoint, Container, Runtime
from innerproduct.formats.registry import TRANSFORMERS

MEASURED, SHAPES_ONLY, UNAVAILABLE = "measured", "shapes-only", "unavailable"


@dataclass(frozen=True)
class Source(Checkpoint):
    name: str
    status: str
    dtype: str = "float32"
    format: Container = field(default=TRANSFORMERS, kw_only=True)
    base: "Source | None" = field(default=None, kw_only=True)
    architecture: str = ""  # a digest of the settings
    runtime: Runtime = field(default_factory=Runtime)
    file_named: bool = False  # the user named a file, and not only its folder
    not_read: list[str] = field(default_factory=list)  # every other file of weights in the folder
    not_read_stamps: dict[str, Stamp] = field(default_factory=dict)  # of those, where `other_weights` would read them
    passed_over: list[list[str]] = field(default_factory=list)  # of those, the whole sets in the same format
    to_download: list[str] = field(default_factory=list)  # what `fetch` has still to get, besides the base's
    listed: bool = True  # false where the Hub could not say whether the commit has more files than the cache
    stamps: dict[str, Stamp] = field(default_factory=dict)  # by path, of each local file that went into `identity`
    identity: str = ""  # the commit, or a digest of all that was read
    former_identity: str = ""  # a folder's in older archives: its weights, config and tokenizer alone
    weight_hashes: dict[str, str] = field(default_factory=dict)  # of a folder's own files
    loaded_bytes: int = 0
    repo: str | None = None
    revision: str | None = None
    commit: str | None = None
    subfolder: str | None = None
    series: str | None = None
    reason: str | None = None  # why an optional model could not be had
    notes: list[str] = field(default_factory=list)  # for the terminal and the report, so with no path in them

    @property
    def file(self) -> str | None:
        """Where one file stands for the whole model."""
        return self.files[0] if self.format.self_contained and self.files else None

    @property
    def lacks_files(self) -> bool:
        return bool(self.to_download or (self.base and self.base.lacks_files))

    @property
    def pins(self) -> dict[tuple[str, str], str]:
        """The commit of each repo and revision that it stands on, as the lock holds them."""
        own = {(self.repo, self.revision): self.commit} if self.repo and self.revision and self.commit else {}
        code = {(repo, "main"): commit for repo, commit in self.code_commits.items()}
        return (self.base.pins if self.base else {}) | code | own

    def hash_weights(self) -> dict[str, str]:
        """By file, with those of a base under "base/". A commit's files are read for it."""
        own = self.weight_hashes or {path.name: file_sha256(path) for path in self.paths}
        base = self.base.hash_weights() if self.base else {}
        return own | {f"base/{name}": digest for name, digest in base.items()}
