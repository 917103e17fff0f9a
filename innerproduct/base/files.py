"""Whole-or-nothing writes, JSON and hashes."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from innerproduct.base.errors import UserError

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
    with replacing(path) as temporary, temporary.open("wb") as stream:
        stream.write(content.encode() if isinstance(content, str) else content)
        stream.flush()
        os.fsync(stream.fileno())  # or after a power cut the name could be there without the bytes


def read_text(path: Path, setting: str) -> str:
    try:
        return path.read_text("utf-8-sig")
    except OSError as error:
        raise UserError(f"{setting} names {path}, which cannot be read: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise UserError(f"{setting} names {path}, which is not UTF-8 text. Save the file as UTF-8.") from None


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


def read_checked(path: Path) -> dict[str, Any]:
    """A memo that keys are made from, so that damage to it must not pass unseen."""
    memo = read_memo(path)
    return memo["content"] if memo.get("checksum") == digest(memo.get("content")) else {}


def write_checked(path: Path, content: dict[str, Any]) -> None:
    write(path, json.dumps({"checksum": digest(content), "content": content}))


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
    found: dict[str, Path] = {}
    for place, folders, names in os.walk(folder, followlinks=True):
        here = Path(place)
        # A link may lead to a folder elsewhere, but not back to one on the way here.
        folders[:] = [
            name
            for name in folders
            if not name.startswith(".") and name != "__pycache__" and not _leads_back(here / name)
        ]
        prefix = "".join(f"{part}/" for part in here.relative_to(folder).parts)
        found |= {prefix + name: here / name for name in names if not name.startswith(".")}
    return {name: file for name, file in sorted(found.items()) if file.is_file()}


def _leads_back(folder: Path) -> bool:
    return folder.is_symlink() and any(folder.samefile(parent) for parent in folder.parents)
