"""The files of innerproduct itself, laid out as in a clone, so that pip can install them."""

import re
import subprocess
from contextlib import suppress
from pathlib import Path

from innerproduct.base.files import files_under
from innerproduct.base.paths import PACKAGE, ROOT

TOP_FILES = ("Snakefile", "load.py", "LICENSE", "pyproject.toml")
# In a clone, these folders can hold a user's files too.
KINDS = {
    "config": r"config\.yaml|starter.*|claims/[^/]+\.yaml|architectures/[^/]+",
    "profiles": r"(default|slurm)/config\.yaml",
    "steps": r".+\.py|SHA256SUMS",
    "templates": r".+\.(md|html|css|js|typ|yaml|lua)",
    "workflow": r".+\.(smk|yaml)",
}


def source_files() -> dict[str, Path]:
    files = {name: ROOT / name for name in TOP_FILES}
    for folder, kind in KINDS.items():
        found = files_under(ROOT / folder)
        files |= {f"{folder}/{name}": file for name, file in found.items() if re.fullmatch(kind, name)}
    if Path.cwd() == ROOT:
        added = _git_lists("--others")
        files = {name: file for name, file in files.items() if name not in added and ROOT in file.resolve().parents}
    package = {name: file for name, file in files_under(PACKAGE).items() if not name.startswith("bundled/")}
    return files | {f"innerproduct/{name}": file for name, file in package.items()}


def edited_files() -> set[str]:
    """The shipped files that the user of a clone has changed."""
    return _git_lists("--modified")


def _git_lists(which: str) -> set[str]:
    with suppress(OSError):
        if (ROOT / ".git").exists():
            listed = subprocess.run(
                ["git", "-C", ROOT, "ls-files", "-z", which, *KINDS], capture_output=True, text=True
            )
            return set(listed.stdout.split("\0")) - {""}
    return set()
