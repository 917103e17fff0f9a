"""Open an archive that someone else made, and check every checksum."""

import hashlib
import json
import re
import stat
import zipfile
import zlib
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

from innerproduct.archive.contents import DESCRIPTION, FORMAT
from innerproduct.archive.crate import METADATA
from innerproduct.archive.writing import CHECKSUMS, fingerprint
from innerproduct.base import limits
from innerproduct.base.errors import UserError, check_format

UNREADABLE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, OSError)


class Archive:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._zip = zipfile.ZipFile(path)
        except OSError as error:
            raise UserError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
        except (*UNREADABLE, ValueError):
            raise UserError(f"{path} is not a zip file, or is cut short. Copy it again.") from None
        self._refuse_unsafe_entries()
        self.names = [entry.filename for entry in self._zip.infolist() if not entry.is_dir()]
        if CHECKSUMS not in self.names:
            raise UserError(f"{path} is missing {CHECKSUMS}, so it is not a whole archive of innerproduct.")
        self.fingerprint = fingerprint(self.read(CHECKSUMS))

    def read(self, name: str) -> bytes:
        try:
            return self._zip.read(name)
        except (KeyError, *UNREADABLE):
            raise UserError(f"{name} in {self.path} is missing or damaged.") from None

    def description(self) -> dict[str, Any]:
        try:
            described = json.loads(self.read(DESCRIPTION))
            found = described["format"]
        except (ValueError, KeyError, TypeError):
            raise UserError(f"{DESCRIPTION} in {self.path} is damaged.") from None
        check_format(self.path, found, FORMAT)
        return described

    def problems(self) -> list[tuple[str, str]]:
        """Each file that is edited, missing or extra. Both lists of checksums must agree with it."""
        lines = self.read(CHECKSUMS).decode(errors="replace").splitlines()
        matches = [re.fullmatch("([0-9a-f]{64})  (.+)", line) for line in lines]
        listed = {match[2]: match[1] for match in matches if match}
        actual = {name: self._hash(name) for name in self.names if name != CHECKSUMS}
        # An edited crate is named below. Its word about the other files then counts for nothing.
        in_crate = self._crate_hashes() if actual.get(METADATA) == listed.get(METADATA) else {}
        found = [] if all(matches) else [("edited", CHECKSUMS)]
        for name in sorted({*listed, *in_crate, *actual, METADATA, DESCRIPTION}):
            if name not in actual:
                found.append(("missing", name))
            elif name not in listed or (in_crate and name not in (*in_crate, METADATA)):
                found.append(("extra", name))
            elif not actual[name] == listed[name] == in_crate.get(name, listed[name]):
                found.append(("edited", name))
        return found

    def unpack(self, folder: Path, *prefixes: str) -> None:
        for name in self.names:
            if name.startswith(prefixes):
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(self.read(name))

    def _hash(self, name: str) -> str | None:
        try:
            with self._zip.open(name) as stream:
                return hashlib.file_digest(stream, "sha256").hexdigest()  # type: ignore[call-overload]
        except UNREADABLE:
            return None

    def _crate_hashes(self) -> dict[str, str]:
        try:
            graph = json.loads(self.read(METADATA))["@graph"]
            return {unquote(part["@id"]): part["sha256"] for part in graph if "sha256" in part}
        except (UserError, ValueError, KeyError, TypeError):
            return {}

    def _refuse_unsafe_entries(self) -> None:
        entries, seen = self._zip.infolist(), set()
        if len(entries) > limits.ARCHIVE_ENTRIES or sum(entry.file_size for entry in entries) > limits.ARCHIVE_BYTES:
            raise UserError(
                f"{self.path} is refused: it would unpack past the size limit of {limits.ARCHIVE_BYTES:,} bytes "
                f"or {limits.ARCHIVE_ENTRIES:,} files."
            )
        for entry in entries:
            name = entry.filename
            outside = name.startswith("/") or ".." in PurePosixPath(name).parts or re.search(r"\\|^\w:", name)
            if outside or stat.S_ISLNK(entry.external_attr >> 16):
                raise UserError(f"{self.path} is refused: its entry {name!r} could unpack outside the folder.")
            if name in seen:
                raise UserError(f"{self.path} is refused: it holds two entries named {name!r}.")
            seen.add(name)
