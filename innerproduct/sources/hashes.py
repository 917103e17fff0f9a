"""Hashes of large files, remembered so that an unchanged checkpoint is read once."""

import sys
from pathlib import Path

from innerproduct.files import file_sha256, read_memo, to_json, write
from innerproduct.paths import CACHE

MEMO = CACHE / "hashes.json"


class Hashes:
    def __init__(self) -> None:
        self._memo = read_memo(MEMO)
        self._changed = False

    def knows(self, path: Path) -> bool:
        return self._memo.get(str(path), [None])[:-1] == _stamp(path)

    def sha256(self, path: Path) -> str:
        if not self.knows(path):
            if path.stat().st_size > 1e9:
                print(f"Hashing {path} ...", file=sys.stderr)
            self._memo[str(path)] = [*_stamp(path), file_sha256(path)]
            self._changed = True
        return self._memo[str(path)][-1]

    def save(self) -> None:
        if self._changed:
            write(MEMO, to_json(self._memo))


def _stamp(path: Path) -> list[int]:
    # ctime too, since `cp -p` and rsync can replace a file and keep its size and mtime.
    status = path.stat()
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
