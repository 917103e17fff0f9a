"""The names of an archive's own files, and archive.json, which says what was measured and where."""

import json
from dataclasses import asdict, dataclass, field

from innerproduct.base.errors import UserError, check_format
from innerproduct.base.files import sha256, to_json
from innerproduct.pipeline.jobs import Plot

FORMAT = 1
DESCRIPTION, CHECKSUMS, CRATE = "archive.json", "SHA256SUMS", "ro-crate-metadata.json"
NUMBERS, CONFIG = "results/numbers.json", "project/config.yaml"
# Where reproduce.sh makes its environment.
ENVIRONMENT = ".reproduce"
# The earliest date that a zip can hold. A real one would give the same results other bytes each day.
FIXED_DATE = (1980, 1, 1, 0, 0, 0)
Files = dict[str, bytes]


@dataclass(frozen=True)
class ArchivedModel:
    name: str
    status: str
    repo: str | None
    commit: str | None
    identity: str
    weight_hashes: dict[str, str]
    stored_bytes: int = 0
    loaded_bytes: int = 0


@dataclass(frozen=True)
class Drawing:
    """One call of a plot."""

    folder: str  # under results/
    plot: Plot
    results: list[list[str | int]]  # the keys that lead to each in numbers.json


@dataclass(frozen=True)
class Description:
    """The fields with a default are absent from the archives of the first two releases."""

    models: list[ArchivedModel]
    machine: dict[str, str]
    packages: dict[str, str]
    fonts: list[str] = field(default_factory=list)  # the author's own, which are not packed
    tables: dict[str, list[str]] = field(default_factory=dict)  # by folder, in the report's order
    drawings: list[Drawing] = field(default_factory=list)

    @classmethod
    def parse(cls, content: bytes, origin: str) -> "Description":
        try:
            stored = json.loads(content)
            check_format(origin, stored.pop("format"), FORMAT)
            stored["models"] = [ArchivedModel(**model) for model in stored["models"]]
            stored["drawings"] = [
                Drawing(**drawing | {"plot": Plot(**drawing["plot"])}) for drawing in stored.get("drawings", [])
            ]
            return cls(**stored)
        except (ValueError, KeyError, TypeError, AttributeError):
            raise UserError(f"{DESCRIPTION} in {origin} is damaged.") from None

    def to_bytes(self) -> bytes:
        return to_json({"format": FORMAT, **asdict(self)}, indent=2).encode()


def fingerprint(checksums: bytes) -> str:
    return sha256(checksums)[:12]
