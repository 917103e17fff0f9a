"""A model of the config, resolved to files."""

from dataclasses import dataclass, field

MEASURED, SHAPES_ONLY, UNAVAILABLE = "measured", "shapes-only", "unavailable"


@dataclass(frozen=True)
class Source:
    name: str
    status: str
    dtype: str = "float32"
    trust_remote_code: bool = False
    config_file: str = ""
    architecture: str = ""  # a digest of config.json's settings
    folder: str = ""  # holds the weights and the tokenizer
    identity: str = ""  # the commit, or a digest of the folder's files
    weight_hashes: dict[str, str] = field(default_factory=dict)  # of a folder; a commit's are taken at loading
    loaded_bytes: int = 0
    repo: str | None = None
    revision: str | None = None
    commit: str | None = None
    series: str | None = None
    reason: str | None = None  # why an optional model could not be had
