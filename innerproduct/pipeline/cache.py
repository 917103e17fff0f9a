"""The cache: one file for each outcome, named for its key, and carrying its own checksum."""

import base64
import fcntl
import json
import os
from contextlib import suppress
from pathlib import Path

from innerproduct.base.errors import UserError
from innerproduct.base.files import PARTIAL, digest, sha256, to_json, write
from innerproduct.base.paths import CACHE, RESULTS
from innerproduct.pipeline.depfile import Depfile
from innerproduct.results.outcome import Folder, Outcome


def entry_path(rule: str, key: str) -> str:
    return f"{CACHE.as_posix()}/{rule}/{key}.json"


def store(path: str, outcome: Outcome) -> None:
    files = {name: base64.b64encode(content).decode() for name, content in outcome.files.items()}
    body = to_json({**vars(outcome), "files": files}).encode(errors="backslashreplace")[1:]
    write(Path(path), _head(path, body, outcome.failed is not None) + body)


def load(path: str) -> Outcome:
    content = Path(path).read_bytes()
    if not (_matches(path, content, failed=False) or _matches(path, content, failed=True)):
        raise UserError(f"{path} was damaged while this run was working. Run again, and it is made afresh.")
    entry = json.loads(content)
    files = {name: base64.b64decode(text) for name, text in entry["files"].items()}
    return Outcome(entry["numbers"], files, entry["skipped"], entry["failed"])


def load_folders(layout: dict[str, list[str]]) -> dict[str, Folder]:
    """`layout` has, for each folder under results/, the entries whose files go there."""
    files: dict[str, dict[str, bytes]] = {folder: {} for folder in layout}
    plot_failures = {}
    for folder, path in ((folder, path) for folder, paths in layout.items() for path in paths):
        outcome = load(path)
        if outcome.failed and Path(path).parent.name == "plot":
            plot_failures[folder] = outcome.failed
        for name, content in outcome.files.items():
            place = Path(folder, name)  # a name may lead on into a folder below
            files.setdefault(place.parent.as_posix(), {})[place.name] = content
    return {folder: Folder(held, plot_failures.get(folder)) for folder, held in files.items()}


def usable_key(rule: str, key: str, needs_depfile: bool = False) -> str:
    """After a failed, damaged or stale result the next try gets a new key, so all that follows it runs again too."""
    while True:
        path, depfile = Path(entry_path(rule, key)), Depfile.load(key)
        fresh = depfile.is_fresh() if depfile else not (needs_depfile and path.exists())
        if fresh and (not path.exists() or _matches(str(path), path.read_bytes(), failed=False)):
            return key
        key = next_key(key)


def next_key(key: str) -> str:
    return digest(key, "again")


def claim_folder() -> None:
    """One run at a time. The system drops this lock when its process dies, however it dies."""
    CACHE.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(CACHE / "run.lock", os.O_CREAT | os.O_RDWR, 0o666)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise UserError("another run is already working in this folder. Wait for it to end, or stop it.") from None
    except OSError:
        pass  # some cluster file systems have no locks; results are still written whole or not at all


def clear_partial_files() -> None:
    """What a killed run was in the middle of writing."""
    for folder, _, names in os.walk(RESULTS):
        for name in names:
            if name.endswith(PARTIAL) and name.startswith("."):
                with suppress(OSError):
                    Path(folder, name).unlink()


def _head(path: str, body: bytes, failed: bool) -> bytes:
    """The checksum covers the key too, so one entry cannot stand in for another. Checking it needs no parsing."""
    return b'{"checksum": "%s", ' % sha256(f"{Path(path).stem} {failed}".encode() + body).encode()


def _matches(path: str, content: bytes, failed: bool) -> bool:
    return content.startswith(_head(path, content[len(_head(path, b"", failed)) :], failed))
