"""models.lock: the commit that each branch or tag stood for when it was first resolved."""

import json
import re

from innerproduct.base.errors import UserError, check_format
from innerproduct.base.files import read_json, to_json, write
from innerproduct.base.paths import LOCK

FORMAT = 1


def is_commit(revision: str) -> bool:
    return re.fullmatch("[0-9a-fA-F]{40}", revision) is not None


class Lock:
    """Entries that the config no longer names stay, so that going back to a revision gives its old commit."""

    def __init__(self, empty: bool = False) -> None:
        self.commits = _read() if LOCK.exists() and not empty else {}
        self._saved = dict(self.commits)

    def commit(self, repo: str, revision: str) -> str | None:
        return revision.lower() if is_commit(revision) else self.commits.get((repo, revision))

    def pin(self, repo: str, revision: str, commit: str) -> None:
        if not is_commit(revision):
            self.commits[repo, revision] = commit

    def save(self) -> None:
        if self.commits != self._saved:
            write(LOCK, lock_text(self.commits))
            self._saved = dict(self.commits)


def lock_text(commits: dict[tuple[str, str], str]) -> str:
    models = [{"repo": repo, "revision": name, "commit": commit} for (repo, name), commit in sorted(commits.items())]
    return to_json({"format": FORMAT, "models": models}, indent=2)


def _read() -> dict[tuple[str, str], str]:
    try:
        stored = read_json(LOCK)
        check_format(LOCK, stored["format"], FORMAT)
        commits = {(model["repo"], model["revision"]): model["commit"] for model in stored["models"]}
        if all(is_commit(commit) for commit in commits.values()):
            return commits
        cause = "a commit is not 40 hex digits"
    except json.JSONDecodeError as error:
        cause = f"line {error.lineno} is not valid JSON"
    except (OSError, ValueError, KeyError, TypeError):
        cause = "it lacks the expected fields"
    raise UserError(f"{LOCK} is damaged: {cause}. Restore it from version control, or delete it to resolve afresh.")
