"""Open an archive that someone else made, and check every checksum."""

import hashlib
import json
import re
from pathlib import Path
from unicodedata import normalize
from urllib.parse import unquote

from innerproduct.archive.description import CHECKSUMS, CRATE, DESCRIPTION, NUMBERS, Description, fingerprint
from innerproduct.archive.entries import UNREADABLE, open_entries
from innerproduct.base.errors import UserError
from innerproduct.results.numbers import parse_numbers
from innerproduct.results.stored import Numbers


class Archive:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._entries = open_entries(path, CHECKSUMS)
        self.names = list(self._entries)
        self.fingerprint = fingerprint(self.read(CHECKSUMS))

    def read(self, name: str) -> bytes:
        try:
            with self._entries[name]() as stream:
                return stream.read()
        except (KeyError, *UNREADABLE):
            raise UserError(f"{name} in {self.path} is missing or damaged.") from None

    def description(self) -> Description:
        return Description.parse(self.read(DESCRIPTION), str(self.path))

    def numbers(self) -> Numbers:
        return parse_numbers(self.read(NUMBERS), NUMBERS)

    def under(self, *prefixes: str) -> list[str]:
        return [name for name in self.names if name.startswith(prefixes)]

    def problems(self) -> list[tuple[str, str]]:
        """Each file that is edited, missing or extra. Both lists of checksums must agree with it."""
        lines = self.read(CHECKSUMS).decode(errors="replace").splitlines()
        matches = [re.fullmatch("([0-9a-f]{64})  (.+)", line) for line in lines]
        listed = {normalize("NFC", match[2]): match[1] for match in matches if match}
        actual = {name: self._hash(name) for name in self.names if name != CHECKSUMS}
        # An edited crate is named below. Its word about the other files then counts for nothing.
        in_crate = self._crate_hashes() if actual.get(CRATE) == listed.get(CRATE) else {}
        found = [] if all(matches) else [("edited", CHECKSUMS)]
        for name in sorted({*listed, *in_crate, *actual, CRATE, DESCRIPTION}):
            if name not in actual:
                found.append(("missing", name))
            elif name not in listed or (in_crate and name not in (*in_crate, CRATE)):
                found.append(("extra", name))
            elif not actual[name] == listed[name] == in_crate.get(name, listed[name]):
                found.append(("edited", name))
        return found

    def unpack(self, folder: Path, names: list[str]) -> None:
        for name in names:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(self.read(name))

    def _hash(self, name: str) -> str | None:
        try:
            with self._entries[name]() as stream:
                return hashlib.file_digest(stream, "sha256").hexdigest()  # type: ignore[call-overload]
        except UNREADABLE:
            return None

    def _crate_hashes(self) -> dict[str, str]:
        try:
            graph = json.loads(self.read(CRATE))["@graph"]
            return {normalize("NFC", unquote(part["@id"])): part["sha256"] for part in graph if "sha256" in part}
        except (UserError, ValueError, KeyError, TypeError):
            return {}
