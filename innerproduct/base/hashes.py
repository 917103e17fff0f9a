"""Hashes of files, remembered so that an unchanged checkpoint is read once, and checked again after the work."""

import time
from collections.abc import Mapping
from pathlib import Path

from innerproduct.base.errors import UserError
from innerproduct.base.files import file_sha256, read_checked, write_checked
from innerproduct.base.paths import CACHE
from innerproduct.base.terminal import say

MEMO = CACHE / "hashes.json"
Stamp = list[int]


def stamp(path: Path) -> Stamp:
    """ctime and inode too, since `cp -p` and rsync can replace a file and keep its size and mtime."""
    status = path.stat()
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]


def settled_stamp(path: Path) -> Stamp:
    """A second write within one tick of the file system's clock would leave the same stamp, so wait that tick out."""
    found = stamp(path)
    tick = 2.0 if found[2] % 10**9 == 0 else 0.02
    if (wait := min(found[2] / 1e9 + tick - time.time(), tick)) > 0:
        time.sleep(wait)
    return found


def have_changed(stamps: Mapping[str, Stamp]) -> list[str]:
    def holds(path: str) -> bool:
        try:
            return stamp(Path(path)) == stamps[path]
        except OSError:
            return False

    return [path for path in stamps if not holds(path)]


def check_unchanged(stamps: Mapping[str, Stamp]) -> None:
    for path in have_changed(stamps):
        raise UserError(f"{path} changed while it was in use, so nothing made from it was kept. Run again.")


class Hashes:
    def __init__(self) -> None:
        self._memo = read_checked(MEMO)
        self._changed = False
        self.stamps: dict[str, Stamp] = {}  # of each file as it was when its hash was given

    def knows(self, path: Path) -> bool:
        return self._memo.get(str(path), [])[:-1] == stamp(path)

    def sha256(self, path: Path) -> str:
        """Asked again, it gives the same answer, so that all keys of a run are made from the same bytes."""
        if str(path) not in self.stamps and not self.knows(path):
            before = settled_stamp(path)
            if before[0] > 1e9:
                say(f"Hashing {path} ...")
            hashed = file_sha256(path)
            check_unchanged({str(path): before})
            self._memo[str(path)], self._changed = [*before, hashed], True
        *self.stamps[str(path)], hashed = self._memo[str(path)]
        return hashed

    def save(self) -> None:
        if self._changed:
            write_checked(MEMO, self._memo)
