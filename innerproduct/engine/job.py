"""A job, and its one file in the cache. The file's name is the job's key."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from innerproduct.files import digest, to_json, write
from innerproduct.paths import CACHE


@dataclass
class Job:
    rule: str
    key: str
    task: str  # the function of tasks.py that does it
    title: str
    arguments: dict[str, Any] = field(default_factory=dict)
    needs: list[str] = field(default_factory=list)  # the files of other jobs
    group: str | None = None  # the model that it uses
    after: str | None = None  # the job before it in that model's queue
    priority: int = 0
    memory_mb: int = 1500

    @property
    def path(self) -> str:
        return entry_path(self.rule, self.key)


def entry_path(rule: str, key: str) -> str:
    return f"{CACHE.as_posix()}/{rule}/{key}.json"


def log_path(rule: str, key: str) -> str:
    return f"{CACHE.as_posix()}/logs/{rule}/{key}.log"


def usable_key(rule: str, key: str) -> str:
    """After a failed or damaged result the next try gets a new key, so all that follows it runs again too."""
    while _is_spoilt(entry_path(rule, key)):
        key = next_key(key)
    return key


def next_key(key: str) -> str:
    return digest(key, "again")


def store(job: Job, entry: dict[str, Any]) -> None:
    write(Path(job.path), to_json(entry).encode(errors="backslashreplace"))


def _is_spoilt(path: str) -> bool:
    try:
        with Path(path).open("rb") as stream:
            start = stream.read(9)
            stream.seek(max(stream.seek(0, os.SEEK_END) - 2, 0))
            return start == b'{"failed"' or not start.startswith(b'{"') or stream.read() != b"}\n"
    except FileNotFoundError:
        return False
