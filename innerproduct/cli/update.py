"""Move models.lock to where each branch or tag stands now."""

from pathlib import Path

from innerproduct.base.errors import UserError, suggest
from innerproduct.base.paths import LOCK
from innerproduct.config.settings import current_config
from innerproduct.sources import hub
from innerproduct.sources.lock import Lock, is_commit
from innerproduct.sources.unfetchable import Unfetchable


def update(models: list[str], configfile: list[Path], dry_run: bool) -> int:
    entries, lock = current_config(configfile).models, Lock()
    known = {name for entry in entries for name in (entry.name, entry.series) if name}
    for name in set(models) - known:
        raise UserError(f"{name!r} is not a model in the config. {suggest(name, known)}")
    before, moved = dict(lock.commits), False
    for entry in entries:
        if not entry.repo or is_commit(entry.revision) or (models and not {entry.name, entry.series} & set(models)):
            continue
        try:
            new = hub.list_files(entry.repo, entry.revision).commit
        except Unfetchable as error:
            if not entry.optional:
                raise UserError(f"model {entry.name!r}: {error} {LOCK} is unchanged.") from None
            print(f"{entry.name}: left as it is, because {error}")
            continue
        old = before.get((entry.repo, entry.revision))
        change = f"is still at {new}" if old == new else f"moved from {old} to {new}" if old else f"is at {new}"
        print(f"{entry.name}: {entry.repo} {entry.revision} {change}")
        lock.pin(entry.repo, entry.revision, new)
        moved |= old != new
    if moved and not dry_run:
        lock.save()
    print(f"Wrote {LOCK}. Run again to rebuild the report." if moved and not dry_run else f"{LOCK} is unchanged.")
    return 0
