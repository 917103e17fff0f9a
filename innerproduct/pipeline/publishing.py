"""Copy the current results from the cache to their stable names, and keep a receipt of what was written."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from innerproduct.base.files import file_sha256, read_memo, sha256, to_json, write
from innerproduct.base.paths import CACHE, RESULTS
from innerproduct.pipeline.cache import load, load_folders
from innerproduct.results.numbers import failures, tally_sentence

RECEIPT = CACHE / "published.json"


def publish(key: str, numbers: str, layout: dict[str, list[str]], settings: dict[str, Any]) -> None:
    stored = load(numbers).numbers
    files = {"numbers.json": to_json(stored, indent=1).encode(errors="backslashreplace")}
    files["config.yaml"] = yaml.safe_dump(settings, sort_keys=False, allow_unicode=True).encode()
    failed = [f"{place} failed: {reason}" for place, reason in failures(stored)]
    for folder, held in load_folders(layout).items():
        files |= {Path(folder, name).as_posix(): content for name, content in held.files.items()}
        failed += [f"the plot in {folder} failed: {held.plot_failure}"] if held.plot_failure else []

    earlier = read_memo(RECEIPT).get("files", {})
    # Should this be cut short, the next run still knows every file that may need clearing away.
    write(RECEIPT, to_json({"files": dict.fromkeys([*earlier, *files])}))
    hashes = {name: sha256(content) for name, content in files.items()}
    for name, content in files.items():
        if not _holds(name, hashes[name]):
            write(RESULTS / name, content)
    for name in earlier.keys() - files.keys():
        _remove(name)
    differing = [claim for claim in stored["claims"] if claim["verdict"] == "differs"]
    receipt = {
        "key": key,
        "files": hashes,
        "tally": tally_sentence(stored["tally"]),
        "differing": [_difference(claim) for claim in differing],
        "not_run": [
            f"{one['id']}, because {one['reason']}"
            for one in stored["claims"]
            if one["own"] and one["verdict"] == "not run"
        ],
        "failed": failed,
        "passes": not failed and not (differing and settings["strict"]),
    }
    write(RECEIPT, to_json(receipt))


def _difference(claim: dict[str, Any]) -> str:
    show = repr if isinstance(claim["measured"], str) else str  # a token's leading space must be seen
    return f"{claim['id']}: published {show(claim['published'])}, measured {show(claim['measured'])}"


def is_published(key: str) -> bool:
    receipt = read_memo(RECEIPT)
    return receipt.get("key") == key and all(_holds(name, expected) for name, expected in receipt["files"].items())


def _holds(name: str, expected: str) -> bool:
    return (RESULTS / name).is_file() and file_sha256(RESULTS / name) == expected


def _remove(name: str) -> None:
    """Only what an earlier run wrote, and folders that this leaves empty. The user's own files stay."""
    (RESULTS / name).unlink(missing_ok=True)
    with suppress(OSError):
        for folder in Path(name).parents[:-1]:
            (RESULTS / folder).rmdir()
