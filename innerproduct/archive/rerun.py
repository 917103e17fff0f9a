"""Measure an archive's models again, in a fresh folder."""

import os
import subprocess
import sys
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from innerproduct.archive.authorship import Authorship
from innerproduct.archive.contents import COMPARE_TEXT, CONFIG
from innerproduct.archive.read import Archive
from innerproduct.base.errors import UserError, listing, suggest
from innerproduct.base.paths import ROOT, snakemake
from innerproduct.base.terminal import say
from innerproduct.config import typed_yaml
from innerproduct.config.entries import read_entries
from innerproduct.pipeline.run import UNPUBLISHED
from innerproduct.results.numbers import Numbers, parse_numbers
from innerproduct.sources.resolve import Resolver
from innerproduct.sources.source import MEASURED, UNAVAILABLE


@dataclass
class Rerun:
    numbers: Numbers
    left_out: dict[str, str]  # models, with the reason
    other_code: set[str]  # steps that were run again, though not with the very code that the archive has
    own_steps: frozenset[str]


def rerun(archive: Archive, folder: Path, model_paths: dict[str, Path], trust_code: bool, device: str | None) -> Rerun:
    """Without `trust_code`, only the config, the lock, the comparison's text and config.json files are taken."""
    data_only = (CONFIG, "project/models.lock", "project/architectures/", f"project/{COMPARE_TEXT}")
    archive.unpack(folder, *(("project/", "source/") if trust_code else data_only))
    authorship, left_out = Authorship(archive), dict[str, str]()
    schema = authorship.names.schema("config")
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
    for entry in [entry for entry in entries if entry.get("base") in left_out]:
        left_out |= dict.fromkeys(_names(entry, archived), f"its base, {entry['base']}, is not re-run")
        entries.remove(entry)
    names = {name for entry in entries for name in _names(entry, archived)} - left_out.keys()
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
    config |= {"compare_text": COMPARE_TEXT} if "compare_text" in settings else {}
    config |= {key: settings[key] for key in settings.keys() & {"compare_costs"}}
    (folder / CONFIG).write_text(yaml.safe_dump(config, allow_unicode=True), "utf-8")
    with chdir(folder / "project"):  # where the archived lock is
        _check_folders(entries, archived)
    numbers = _run(folder / "project", folder / "source" if trust_code else ROOT)
    for results in [] if trust_code else [*numbers["models"].values(), numbers["foundations"]]:
        for step in authorship.replaced & results.keys():
            del results[step]
    return Rerun(numbers, left_out, set() if trust_code else authorship.other_code, authorship.names.steps)


def _names(entry: dict[str, Any], archived: dict[str, Any]) -> list[str]:
    """An entry stands for one model, or for one at each of its revisions or checkpoints."""
    return [name for name in archived if name.partition("@")[0] == entry["name"]]


def _entry_again(
    entry: dict[str, Any], archived: dict[str, Any], path: Path | None, trust_code: bool, left_out: dict[str, str]
) -> dict[str, Any] | None:
    """The entry as it really ran: an optional model that was had is now required, and one that was not stays out."""
    names = _names(entry, archived)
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
            left_out |= dict.fromkeys(names, f"it came from a folder; pass --model-path {entry['name']}=FOLDER")
            return None
        again["path"] = str(path.absolute())
    return again


def _check_folders(entries: list[dict[str, Any]], archived: dict[str, Any]) -> None:
    given = {entry["name"]: entry for entry in entries if "path" in entry}
    bases = [
        entry
        for entry in entries
        if "path" not in entry and entry["name"] in [one.get("base") for one in given.values()]
    ]
    resolver = Resolver({}, loads_here=False)
    sources = {one.name: one for one in resolver.resolve(read_entries([*bases, *given.values()]), download=False)}
    resolver.hashes.save()
    for name, entry in {name: one for one in given.values() for name in _names(one, archived)}.items():
        found = sources[name].weight_hashes if name in sources else {}
        # An adapter's base is checked as a model of its own, or is held by the lock.
        expected = {
            file: one for file, one in archived[name]["weight_hashes"].items() if not file.startswith("base/")
        } or found
        # By content: a single file may have been renamed on its way here.
        if sorted(expected.values()) != sorted(found.values()) or name not in sources:
            wrong = listing(file for file in sorted({*expected, *found}) if expected.get(file) != found.get(file))
            raise UserError(
                f"{entry['path']} does not hold the archived weights of {name}: the hash of {wrong} differs."
            )
        if archived[name]["identity"] not in (sources[name].identity, sources[name].former_identity):
            say(f"Note: {entry['path']} has the archived weights, but its config or tokenizer files differ.")


def _run(project: Path, workflow: Path) -> Numbers:
    command = snakemake("--cores", "4", workflow=workflow)
    own_code = {} if workflow == ROOT else {"PYTHONPATH": str(workflow)}
    subprocess.run(
        command, cwd=project, env={**os.environ, **own_code, UNPUBLISHED: "1"}, stdout=sys.stderr, check=False
    )
    numbers = project / "results" / "numbers.json"
    if not numbers.is_file():
        raise UserError("the archive could not be measured again; the cause is shown above.")
    return parse_numbers(numbers.read_bytes(), "the new numbers.json")
