"""Check an archive's files, and on request its numbers."""

import tempfile
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from innerproduct.archive.compare import sort_numbers
from innerproduct.archive.contents import NUMBERS, environment
from innerproduct.archive.read import Archive
from innerproduct.archive.rerun import Rerun
from innerproduct.archive.rerun import rerun as measure_again
from innerproduct.base.errors import UserError, listing
from innerproduct.results.numbers import Numbers, parse_numbers
from innerproduct.sources.source import MEASURED
from innerproduct.text import shortened, visible

SHOWN = {"within rounding": 10, "different": 100}


def verify(
    archive: Path, rerun: bool, model_path: list[str], trust_archive: bool, device: str | None, keep: Path | None
) -> int:
    if not rerun and (model_path or trust_archive or device or keep):
        raise UserError("--model-path, --trust-archive, --device and --keep apply to a re-run. Add --rerun.")
    opened = Archive(archive)
    if problems := opened.problems():
        for problem, name in problems:
            print(f"{problem}: {visible(name)}")
        print(f"{archive} is not as it was made{', so it is not run again' if rerun else ''}.")
        return 1
    described, numbers = opened.description(), parse_numbers(opened.read(NUMBERS), NUMBERS)
    print(f"All {len(opened.names) - 1:,} files match their checksums. Fingerprint: {opened.fingerprint}")
    if not rerun:
        return 0

    if keep and keep.exists() and any(keep.iterdir()):
        raise UserError(f"--keep names {keep}, which is not empty. A re-run needs a fresh folder.")
    with nullcontext(keep) if keep else tempfile.TemporaryDirectory(prefix="innerproduct-") as folder:
        device = device or numbers["provenance"]["device"]
        outcome = measure_again(opened, Path(folder).absolute(), _model_paths(model_path), trust_archive, device)
    _show_environment(described, numbers, outcome.numbers)
    if keep:
        print(f"The new run is in {keep}.")
    return _show_numbers(numbers, outcome)


def _model_paths(typed: list[str]) -> dict[str, Path]:
    for one in (one for one in typed if "=" not in one):
        raise UserError(f"--model-path takes NAME=FOLDER, not {one!r}.")
    return {name: Path(folder).expanduser() for name, _, folder in (one.partition("=") for one in typed)}


def _show_environment(described: dict[str, Any], old: Numbers, new: Numbers) -> None:
    then, now = (
        {**facts["machine"], "device": numbers["provenance"]["device"], **facts["packages"]}
        for facts, numbers in ((described, old), (environment(), new))
    )
    changes = [f"  {name}: {then[name]} -> {now[name]}" for name in then if now.get(name, then[name]) != then[name]]
    if absent := [name for name in then if name not in now]:
        changes.append(f"  not installed here: {listing(absent, 12)}")
    print("Environment, archived -> here:" if changes else "The environment is the same as the archived one.")
    for change in changes:
        print(visible(change))


def _show_numbers(old: Numbers, again: Rerun) -> int:
    outcome, left_out = sort_numbers(old, again.numbers, again.own_steps), again.left_out
    for name, reason in left_out.items():
        print(visible(f"Not re-run: the model {name}, because {reason}."))
    if outcome.steps_not_run:
        steps = listing(sorted(outcome.steps_not_run))
        print(visible(f"Not re-run: the steps {steps}, whose code is the author's own; pass --trust-archive."))
    for verdict, rows in (("within rounding", outcome.rounding), ("different", outcome.different)):
        for name, before, after in rows[: SHOWN[verdict]]:
            print(visible(shortened(f"{verdict}: {name}: archived {before!r}, now {after!r}", 240)))
        if len(rows) > SHOWN[verdict]:
            print(f"{verdict}: {len(rows) - SHOWN[verdict]:,} more")
    rounding, different = len(outcome.rounding), len(outcome.different)
    differing = {name for name, _, _ in outcome.different}
    if other := [step for step in sorted(again.other_code) if any(f".{step}." in name for name in differing)]:
        print(f"The archive has other code for {listing(other)} than is installed. --trust-archive runs the archive's.")
    if left_out:
        print(f"These counts leave out {len(left_out)} of the archive's {len(old['models'])} models:")
    print(f"{outcome.identical:,} identical, {rounding:,} within rounding, {different:,} different")
    measured = {name for name, model in old["models"].items() if model["status"] == MEASURED}
    if not (measured or old["models"].keys()) & again.numbers["models"].keys():
        print("Not verified: no model was re-run, so nothing that was measured on one has been checked.")
    return 1 if outcome.different else 0
