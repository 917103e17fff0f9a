"""A model of the config, resolved to files."""

from dataclasses import dataclass, field
from typing import Any

from innerproduct.base.hashes import Stamp

MEASURED, SHAPES_ONLY, UNAVAILABLE = "measured", "shapes-only", "unavailable"


@dataclass(frozen=True)
class Source:
    name: str
    status: str
    dtype: str = "float32"
    trust_remote_code: bool = False
    config_file: str = ""
    settings: dict[str, Any] = field(default_factory=dict)  # those of config.json, or what a GGUF file's stand for
    architecture: str = ""  # a digest of config.json's settings
    folder: str = ""  # holds the weights and the tokenizer
    files: list[str] = field(default_factory=list)  # in that folder, those with the tensors
    base: "Source | None" = None  # of an adapter
    code_commits: dict[str, str] = field(default_factory=dict)  # of the other repos that its own code is in
    to_download: list[str] = field(default_factory=list)  # what `fetch` has still to get
    stamps: dict[str, Stamp] = field(default_factory=dict)  # by path, of each local file that went into `identity`
    identity: str = ""  # the commit, or a digest of the folder's files
    weight_hashes: dict[str, str] = field(default_factory=dict)  # of a folder; a commit's are taken at loading
    loaded_bytes: int = 0
    repo: str | None = None
    revision: str | None = None
    commit: str | None = None
    series: str | None = None
    reason: str | None = None  # why an optional model could not be had
    fault: str | None = None  # why a compared model's files cannot be used
    notes: list[str] = field(default_factory=list)  # for the terminal and the report, so with no path in them
