"""Move models.lock to where each branch or tag stands now."""

from contextlib import suppress
from pathlib import Path

from innerproduct.base.errors import UserError, suggest
from innerproduct.base.paths import LOCK
from innerproduct.config.entries import Entry
from innerproduct.config.settings import current_config
from innerproduct.sources import hub
from innerproduct.sources.lock import Lock, is_commit
from innerproduct.sources.resolve import Resolver
from innerproduct.sources.unfetchable import Unfetchable


def update(models: list[str], configfile: list[Path], dry_run: bool) -> int:
    entries, lock = current_config(configfile).models, Lock()
    known = {name for entry in entries for name in (entry.name, entry.series) if name}
    for name in set(models) - known:
        raise UserError(f"{name!r} is not a model in the config. {suggest(name, known)}")
    before, moved = dict(lock.commits), False
    for entry, repo, revision in _moving(
        [entry for entry in entries if not models or {entry.name, entry.series} & set(models)]
    ):
        try:
            new = hub.list_files(repo, revision).commit
        except Unfetchable as error:
            if not entry.optional:
                raise UserError(f"model {entry.name!r}: {error} {LOCK} is unchanged.") from None
            print(f"{entry.name}: left as it is, because {error}")
            continue
        old = before.get((repo, revision))
        change = f"is still at {new}" if old == new else f"moved from {old} to {new}" if old else f"is at {new}"
        print(f"{entry.name}: {repo} {revision} {change}")
        lock.pin(repo, revision, new)
        moved |= old != new
    if moved and not dry_run:
        lock.save()
    print(f"Wrote {LOCK}. Run again to rebuild the report." if moved and not dry_run else f"{LOCK} is unchanged.")
    return 0


def _moving(entries: list[Entry]) -> list[tuple[Entry, str, str]]:
    """Each branch or tag that a model stands on: its own, an adapter's base's, and that of any code it runs."""
    found, resolver = [], Resolver({}, loads_here=False)
    for entry in entries:
        pins = dict.fromkeys([(entry.repo, entry.revision)] if entry.repo else [])
        if not entry.base and (entry.path or resolver.lock.commit(entry.repo or "", entry.revision)):
            with suppress(UserError):  # a run will say what is wrong with it
                pins |= dict.fromkeys(resolver.resolve([entry], download=False, dry_run=True)[0].pins)
        found += [(entry, repo, revision) for repo, revision in pins if not is_commit(revision)]
    return found
