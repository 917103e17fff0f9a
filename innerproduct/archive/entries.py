"""The files of an archive, whether it is the zip itself, the folder that it was unpacked to, or a new zip of that."""

import os
import re
import stat
import unicodedata
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from io import FileIO
from pathlib import Path, PurePosixPath
from typing import IO

from innerproduct.archive.description import ENVIRONMENT
from innerproduct.base import limits
from innerproduct.base.errors import UserError

UNREADABLE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, OSError)
# What Finder and Explorer leave in any folder that they show or pack.
LITTER = re.compile(r"(^|/)(__MACOSX/.*|\.DS_Store|\._[^/]*|Thumbs\.db|desktop\.ini)$")
Opener = Callable[[], IO[bytes]]


@dataclass(frozen=True)
class _Entry:
    name: str
    size: int
    is_link: bool
    open: Opener


def open_entries(path: Path, marker: str) -> dict[str, Opener]:
    """By their names from the folder that holds `marker`. Those outside it begin with ../"""
    entries = _in_folder(path) if path.is_dir() else _in_zip(path)
    _refuse_unsafe(path, entries)
    files = {unicodedata.normalize("NFC", entry.name): entry.open for entry in entries if not LITTER.search(entry.name)}
    roots = [name.removesuffix(marker) for name in files if PurePosixPath(name).name == marker]
    if not roots:
        raise UserError(f"{path} is missing {marker}, so it is no whole archive. Name the zip that `run archive` made.")
    root, *others = sorted(roots, key=len)
    if beside := [other for other in others if not other.startswith(root)]:
        raise UserError(f"{path} holds several archives, such as {root} and {beside[0]}. Name one.")
    return {
        name.removeprefix(root) if name.startswith(root) else f"../{name}": opener for name, opener in files.items()
    }


def _in_zip(path: Path) -> list[_Entry]:
    try:
        packed = zipfile.ZipFile(path)
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    except (*UNREADABLE, ValueError):
        raise UserError(f"{path} is not a zip file, or is cut short. Copy it again.") from None
    return [
        _Entry(
            entry.filename.removeprefix("./"),
            entry.file_size,
            stat.S_ISLNK(entry.external_attr >> 16),
            partial(packed.open, entry),
        )
        for entry in packed.infolist()
        if not entry.is_dir() and ENVIRONMENT not in PurePosixPath(entry.filename).parts
    ]


def _in_folder(path: Path) -> list[_Entry]:
    entries: list[_Entry] = []
    for place, folders, names in os.walk(path):
        folders[:] = [name for name in folders if name != ENVIRONMENT]
        for file in (Path(place, name) for name in (*folders, *names)):
            if not stat.S_ISDIR((status := file.lstat()).st_mode) and len(entries) <= limits.ARCHIVE_ENTRIES:
                name, is_link = file.relative_to(path).as_posix(), not stat.S_ISREG(status.st_mode)
                entries.append(_Entry(name, status.st_size, is_link, partial(FileIO, file.absolute())))
    return entries


def _refuse_unsafe(path: Path, entries: list[_Entry]) -> None:
    if len(entries) > limits.ARCHIVE_ENTRIES or sum(entry.size for entry in entries) > limits.ARCHIVE_BYTES:
        raise UserError(
            f"{path} is refused: it would unpack past the size limit of {limits.ARCHIVE_BYTES:,} bytes "
            f"or {limits.ARCHIVE_ENTRIES:,} files."
        )
    seen = set()
    for entry in entries:
        name = unicodedata.normalize("NFC", entry.name)
        if name.startswith("/") or ".." in PurePosixPath(name).parts or re.search(r"\\|^\w:", name) or entry.is_link:
            raise UserError(f"{path} is refused: its entry {name!r} could unpack outside the folder.")
        if name in seen:
            raise UserError(f"{path} is refused: it holds two entries named {name!r}.")
        seen.add(name)
