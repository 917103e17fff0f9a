"""Measure an archive's models again, in a fresh folder."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from innerproduct.archive.contents import CONFIG
from innerproduct.archive.opening import Archive
from innerproduct.base.errors import UserError, listing, suggest
from innerproduct.base.paths import ROOT
from innerproduct.config import typed_yaml
from innerproduct.config.entries import Entry
from innerproduct.config.schema import load_schema
from innerproduct.pipeline.run import RERUNNING
from innerproduct.results.numbers import Numbers, parse_numbers
from innerproduct.sources.resolve import Resolver
from innerproduct.sources.source import MEASURED, UNAVAILABLE


@dataclass
class Rerun:
    numbers: Numbers
    left_out: dict[str, str]  # models, with the reason


def rerun(archive: Archive, folder: Path, model_paths: dict[str, Path], trust_code: bool, device: str | None) -> Rerun:
    """Without `trust_code`, only the config, the lock and config.json files are taken from the archive."""
    data_only = (CONFIG, "project/models.lock", "project/architectures/")
    archive.unpack(folder, *(("project/", "source/") if trust_code else data_only))
    schema, left_out = load_schema("config"), dict[str, str]()
    settings = typed_yaml.read(folder / CONFIG, schema)
    archived = {model["name"]: model for model in archive.description()["models"]}
    in_folders = [entry["name"] for entry in settings["models"] if "path" in entry]
    for name in model_paths.keys() - in_folders:
        raise UserError(f"--model-path names {name!r}, which is not a `path:` model here. {suggest(name, in_folders)}")

    entries = [
        again
        for entry in settings["models"]
        if (again := _entry_again(entry, archived, model_paths.get(entry["name"]), trust_code, left_out))
    ]
    names = {name for entry in entries for name in _names(entry)}
    standard = schema["properties"]["inputs"]["properties"]
    config = {
        # With no model left, the steps that need none can still be checked.
        "models": entries or [{"name": "none", "path": "models/none", "optional": True}],
        "compare": [pair for pair in settings.get("compare", []) if set(pair) <= names],
        "inputs": {key: value for key, value in settings["inputs"].items() if trust_code or key in standard},
        "device": device or settings["device"],
        "threads": settings["threads"],
        "published_claims": False,  # verdicts follow from the numbers
    }
    (folder / CONFIG).write_text(yaml.safe_dump(config, allow_unicode=True), "utf-8")
    return Rerun(_run(folder / "project", folder / "source" if trust_code else ROOT), left_out)


def _names(entry: dict[str, Any]) -> list[str]:
    return [f"{entry['name']}@{revision.strip()}" for revision in entry.get("revisions", [])] or [entry["name"]]


def _entry_again(
    entry: dict[str, Any], archived: dict[str, Any], path: Path | None, trust_code: bool, left_out: dict[str, str]
) -> dict[str, Any] | None:
    """The entry as it really ran: an optional model that was had is now required, and one that was not stays out."""
    names = _names(entry)
    had = [name for name in names if archived[name]["commit"] or archived[name]["status"] == MEASURED]
    if entry.get("trust_remote_code") and not trust_code:
        left_out |= dict.fromkeys(names, "it runs its own code; pass --trust-archive to allow that")
        return None
    if not had:
        fallback = len(names) == 1 and archived[names[0]]["status"] != UNAVAILABLE
        left_out |= {} if fallback else dict.fromkeys(names, "it could not be fetched when the archive was made")
        return {key: entry[key] for key in ("name", "architecture")} if fallback else None
    again = {key: value for key, value in entry.items() if key not in ("optional", "architecture")}
    if "revisions" in entry:
        left_out |= dict.fromkeys(set(names) - set(had), "it could not be fetched when the archive was made")
        again["revisions"] = [name.removeprefix(entry["name"] + "@") for name in had]
    if "path" in entry:
        if path is None:
            left_out[entry["name"]] = f"it came from a folder; pass --model-path {entry['name']}=FOLDER"
            return None
        _check_folder(entry, path, archived[entry["name"]])
        again["path"] = str(path.absolute())
    return again


def _check_folder(entry: dict[str, Any], path: Path, archived: dict[str, Any]) -> None:
    given = Entry(entry["name"], path=str(path), trust_remote_code=entry.get("trust_remote_code", False))
    [source] = Resolver({}, loads_here=False).resolve([given])
    expected = archived["weight_hashes"] or source.weight_hashes
    files = sorted(expected.keys() | source.weight_hashes.keys())
    if wrong := [name for name in files if expected.get(name) != source.weight_hashes.get(name)]:
        raise UserError(
            f"{path} does not hold the archived weights of {entry['name']}: the hash of {listing(wrong)} differs."
        )
    if source.identity != archived["identity"]:
        print(f"Note: {path} has the archived weights, but its config or tokenizer files differ.", file=sys.stderr)


def _run(project: Path, workflow: Path) -> Numbers:
    command = [sys.executable, "-P", "-m", "snakemake", "--cores", "4", "--snakefile", str(workflow / "Snakefile")]
    own_code = {} if workflow == ROOT else {"PYTHONPATH": str(workflow)}
    subprocess.run(command, cwd=project, env={**os.environ, **own_code, RERUNNING: "1"}, stdout=sys.stderr, check=False)
    numbers = project / "results" / "numbers.json"
    if not numbers.is_file():
        raise UserError("the archive could not be measured again; the cause is shown above.")
    return parse_numbers(numbers.read_bytes(), "the new numbers.json")
