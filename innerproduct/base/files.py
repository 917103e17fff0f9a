"""Whole-or-nothing writes, JSON and hashes."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

PARTIAL = ".partial"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary path that becomes `path` only if the block finishes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.{os.getpid()}{PARTIAL}")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write(path: Path, content: bytes | str) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(content.encode() if isinstance(content, str) else content)


def to_json(value: Any, indent: int | None = None) -> str:
    return json.dumps(value, indent=indent, ensure_ascii=False, allow_nan=False) + "\n"


def read_json(path: Path | str) -> Any:
    return json.loads(Path(path).read_bytes())


def read_memo(path: Path) -> dict[str, Any]:
    """A file that only saves time: when it is absent or damaged, start afresh."""
    try:
        memo = read_json(path)
    except (OSError, ValueError):
        return {}
    return memo if isinstance(memo, dict) else {}


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def file_sha256(path: Path) -> str:
    # In large pieces: beside a busy thread, each piece waits its turn for the interpreter.
    hashed, size = hashlib.sha256(), min(2**25, path.stat().st_size + 1)
    with path.open("rb") as stream:
        while piece := stream.read(size):
            hashed.update(piece)
    return hashed.hexdigest()


def digest(*parts: Any) -> str:
    """A short name for any JSON-like values."""
    return sha256(json.dumps(parts, sort_keys=True, default=str).encode())[:24]


def files_under(folder: Path) -> dict[str, Path]:
    """Every ordinary file below a folder, by its relative name, without caches and hidden files."""
    found = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if path.is_file()}
    return {
        name: path
        for name, path in sorted(found.items())
        if not any(part.startswith(".") or part == "__pycache__" for part in name.split("/"))
    }
