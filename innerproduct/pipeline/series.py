"""Before a series is planned: which revisions can be had, what they will download, and what the trainer logged."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from innerproduct.base.errors import UserError, listing, suggest
from innerproduct.base.files import read_json
from innerproduct.base.terminal import say
from innerproduct.config.entries import Entry
from innerproduct.config.schema import load_schema
from innerproduct.config.settings import Settings
from innerproduct.config.steps import Step, choose_steps
from innerproduct.results.numbers import split_path
from innerproduct.results.series import Revision, Series, in_order, step_in
from innerproduct.results.stored_series import Logged
from innerproduct.sources.examine import blank_source
from innerproduct.sources.repo_files import local_files
from innerproduct.sources.resolve import Resolver
from innerproduct.sources.source import UNAVAILABLE, Source


def tracked_numbers(settings: Settings) -> dict[str, bool]:
    """With whether each must lead somewhere. A default need not, since its step may be left out or replaced."""
    defaults = load_schema("config")["properties"]["track"]["default"]
    return {number.strip(): number.strip() not in defaults for number in settings.track}


def check_track(settings: Settings, steps: Mapping[str, Step]) -> None:
    on_models = {name for name, step in steps.items() if not step.is_foundation}
    run = {
        step for listed in {e.steps for e in settings.models if e.series} for step in choose_steps("", listed, steps)
    }
    for number in (number for number, needed in tracked_numbers(settings).items() if needed):
        step = split_path(number)[0]["key"] or number
        if step not in on_models:
            raise UserError(
                f"track names {number}, but no step on a model is called {step!r}. {suggest(step, on_models)}"
            )
        if not any(entry.series for entry in settings.models):
            say(f"Note: {number} is not tracked, since no model has `revisions` or a folder of checkpoints.")
        elif step not in run:
            raise UserError(
                f"track names {number}, but no series runs the step {step!r}. Add it to that model's `steps`."
            )


def resolve_models(resolver: Resolver, entries: list[Entry], compared: Collection[str], writes: bool) -> list[Source]:
    """A checkpoint that was found in a run's folder and cannot be used is left out, unless none of them can be."""

    def resolve(some: list[Entry], dry_run: bool) -> dict[str, Source]:
        found = resolver.resolve(some, download=False, tolerated=compared, dry_run=dry_run)
        return {source.name: source for source in found}

    sources, errors = dict[str, Source](), dict[str, UserError]()
    for entry in (entry for entry in entries if entry.found):
        try:
            found = resolve([entry], not writes)
            _check_json_is_whole(found[entry.name])
            sources |= found
        except (UserError, OSError) as error:
            cause = error.strerror if isinstance(error, OSError) else str(error).removeprefix(f"model {entry.name!r}: ")
            errors[str(entry.series)] = UserError(f"model {entry.name!r}: {cause}")
            # Only the first sentence: the mend that follows is not for a checkpoint that is still being written.
            sources[entry.name] = replace(blank_source(entry, UNAVAILABLE), reason=re.split(r"\.\s|\n", str(cause))[0])
    for name in errors.keys() - {source.series for source in sources.values() if source.status != UNAVAILABLE}:
        raise errors[name]
    for series in dict.fromkeys(entry.series for entry in entries if entry.found):
        _say_passed_over([entry for entry in entries if entry.series == series])

    on_hub = [entry for entry in entries if entry.series and entry.repo]
    sources |= resolve(on_hub, dry_run=True)
    lacking = [sources.pop(entry.name) for entry in on_hub if sources[entry.name].lacks_files]
    for name in dict.fromkeys(str(source.series) for source in lacking):
        _say_download(name, [source for source in lacking if source.series == name])
    sources |= resolve([entry for entry in entries if entry.name not in sources], not writes)
    return [sources[entry.name] for entry in entries]


def find_series(sources: list[Source], track: dict[str, bool]) -> list[Series]:
    found = []
    for name in dict.fromkeys(source.series for source in sources if source.series):
        members = {source.name: source for source in sources if source.series == name}
        revisions = in_order([Revision(s.name, str(s.revision), step_in(str(s.revision))) for s in members.values()])
        logs = (_logged(members[each.model]) for each in reversed(revisions))
        found.append(Series(name, revisions, track, next(filter(None, logs), [])))
    return found


def _say_passed_over(found: list[Entry]) -> None:
    """Such as checkpoint-best, whose name gives it no place in the order."""
    run = Path(str(found[0].path), str(found[0].subfolder)).expanduser().parent
    if others := sorted(set(local_files(run).folders_with_models) - {entry.revision for entry in found}):
        say(
            f"Note: {found[0].series} leaves out {listing(others)}, since only folders named checkpoint-N are "
            "revisions. To measure another, add it as a model."
        )


def _check_json_is_whole(source: Source) -> None:
    """A tokenizer is read only when the model is loaded, too late to leave its checkpoint out."""
    for file in Path(source.folder).glob("*token*.json") if source.folder else []:
        if not file.read_bytes().rstrip().endswith((b"}", b"]")):
            raise UserError(f"its {file.name} is half written")


def _say_download(series: str, sources: list[Source]) -> None:
    from innerproduct.sources.hub import check_access  # slow to import

    sizes = dict.fromkeys((file for source in sources for file in _to_download(source)), 0)
    with suppress(UserError):  # the download will say what is wrong
        for file in sizes:
            sizes[file] = check_access(*file) or 0
    total = sum(sizes.values())
    size = f"{total / 1e9:,.1f} GB" if total >= 1e9 else f"{total / 1e6:,.1f} MB"
    unsure = "" if all(sizes.values()) else "at least "
    say(f"{series}: {unsure}{size} will be downloaded, for {len(sources)} of its revisions.")


def _to_download(source: Source) -> list[tuple[str, str, str]]:
    own = [(str(source.repo), str(source.commit), name) for name in source.to_download]
    return own + (_to_download(source.base) if source.base else [])


def _logged(source: Source) -> list[Logged]:
    """Transformers' Trainer writes its whole log so far into each checkpoint, and writes that file last."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        if source.folder and not source.repo:
            lines = read_json(Path(source.folder, "trainer_state.json"))["log_history"]
            losses = [(line["step"], line.get("loss"), line.get("eval_loss")) for line in lines]
            return [
                Logged(step=int(step), loss=loss and float(loss), eval_loss=held_out and float(held_out))
                for step, loss, held_out in losses
                if (loss, held_out) != (None, None)
            ]
    return []
