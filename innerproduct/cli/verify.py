"""Check an archive's files, and on request its numbers, claims and report."""

import tempfile
from contextlib import nullcontext
from pathlib import Path

from innerproduct.archive import environment
from innerproduct.archive.audit import Audit
from innerproduct.archive.description import Description
from innerproduct.archive.read import Archive
from innerproduct.archive.rerun import Options, Rerun
from innerproduct.base.errors import UserError, describe, listing
from innerproduct.base.terminal import say_refusal
from innerproduct.results.numbers import tally_sentence
from innerproduct.results.stored import Numbers
from innerproduct.text import shortened, visible

AGREES, DIFFERS, NOT_RERUN = 0, 1, 2
SHOWN = {"within rounding": 10, "different": 100}


def verify(
    archive: Path,
    rerun: bool,
    model_path: list[str],
    trust_archive: bool,
    allow_partial: bool,
    fonts: Path | None,
    device: str | None,
    keep: Path | None,
) -> int:
    if not rerun and (model_path or trust_archive or allow_partial or device or fonts or keep):
        raise UserError("every other option of verify applies to a re-run. Add --rerun.")
    opened = Archive(archive)
    if problems := opened.problems():
        for problem, name in problems:
            _print(f"{problem}: {name}")
        _print(f"{archive} is not as it was made{', so it is not run again' if rerun else ''}.")
        return DIFFERS
    description, numbers = opened.description(), opened.numbers()
    _print(f"All {len(opened.names) - 1:,} files match their checksums. Fingerprint: {opened.fingerprint}")
    if not rerun:
        _print("No number was checked. Add --rerun to measure them again.")
        return AGREES

    try:
        _check_folders(archive, keep, fonts)
        options = Options(_model_paths(model_path), trust_archive, device, fonts and fonts.expanduser().absolute())
        with nullcontext(keep) if keep else tempfile.TemporaryDirectory(prefix="innerproduct-") as folder:
            run = Rerun(opened, Path(folder).absolute(), options)
            new = run.measure()
            audit = Audit(run, new)
    except (UserError, OSError, LookupError, TypeError) as error:
        malformed = f"its numbers.json or its config is not as a run writes it ({describe(error)})."
        say_refusal(str(error) if isinstance(error, UserError | OSError) else malformed)
        _print("Not verified: the archive could not be re-run.")
        return NOT_RERUN
    if keep:
        _print(f"The new run is in {keep / 'project'}.")
    _show_environment(description, numbers, new, audit.exact)
    _show_findings(audit, run.same_source)
    _print(f"The archive's claims: {tally_sentence(numbers['tally'])}")
    return conclude(audit, allow_partial)


def _print(line: str) -> None:
    print(visible(line), flush=True)


def _check_folders(archive: Path, keep: Path | None, fonts: Path | None) -> None:
    if keep and keep.exists() and (keep.is_file() or any(keep.iterdir())):
        raise UserError(f"--keep names {keep}, which is in use. A re-run needs a new or empty folder.")
    if keep and keep.resolve().is_relative_to(archive.resolve()):
        raise UserError(f"--keep names {keep}, which would add files to the archive. Name a folder outside it.")
    if fonts and not fonts.expanduser().is_dir():
        raise UserError(f"--fonts names {fonts}, which is not a folder.")


def _model_paths(typed: list[str]) -> dict[str, Path]:
    parts = [option.partition("=") for option in typed]
    for option, (name, _, folder) in zip(typed, parts, strict=True):
        if not (name and folder):
            raise UserError(f"--model-path takes NAME=FOLDER, not {option!r}.")
    return {name: Path(folder).expanduser().absolute() for name, _, folder in parts}


def _show_environment(description: Description, old: Numbers, new: Numbers, exact: bool) -> None:
    then = description.machine | {key: old["provenance"][key] for key in ("device", "threads")} | description.packages
    now = (
        {name: environment.installed(name) for name in description.packages} | environment.machine() | new["provenance"]
    )
    changes = [f"  {name}: {then[name]} -> {now[name]}" for name in then if now.get(name) not in (None, then[name])]
    if absent := [name for name in description.packages if now[name] is None]:
        changes.append(f"  not installed here: {listing(absent, 12)}")
    for line in ["Environment, archived -> here:", *changes] if changes else []:
        _print(line)
    if exact:
        _print("The versions, threads and processor are the archived ones, so only the same value agrees.")
    else:
        _print("The versions, threads or processor are not known to be the same, so rounding is allowed for.")


def _show_findings(audit: Audit, same_source: bool) -> None:
    for verdict, changes in (("within rounding", audit.tally.rounding), ("different", audit.tally.different)):
        for change in changes[: SHOWN[verdict]]:
            _print(shortened(f"{verdict}: {change.name}: archived {change.archived!r}, now {change.now!r}", 240))
        if len(changes) > SHOWN[verdict]:
            _print(f"{verdict}: {len(changes) - SHOWN[verdict]:,} more")
    if audit.tally.different and not same_source:
        _print("The archive was made with other code than is installed. --trust-archive runs the archive's.")
    for reason, names in audit.tally.unchecked.items():
        _print(f"Not re-run: {listing(dict.fromkeys(names), 8)}, because {reason.rstrip('.')}.")


def conclude(audit: Audit, allow_partial: bool) -> int:
    tally = audit.tally
    if tally.different:
        status, verdict = DIFFERS, "Not verified: the archive differs from its re-run"
    elif not audit.tally.unchecked:
        status, verdict = AGREES, "Verified: everything was measured again, and agrees"
    elif not audit.reran_a_model:
        status, verdict = NOT_RERUN, "Not verified: no model was re-run"
    elif allow_partial:
        status, verdict = AGREES, "Partly verified: what was measured again agrees"
    else:
        status, verdict = NOT_RERUN, "Not verified: a part was not re-run, which --allow-partial accepts"
    counts = (
        f"{tally.identical:,} identical, {len(tally.rounding):,} within rounding, {len(tally.different):,} different"
    )
    _print(f"{verdict}. {counts}")
    return status
