"""The files that a folder or a commit offers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path, PurePosixPath

from innerproduct.base.errors import UserError, suggest
from innerproduct.sources.checkpoint import MARKS, TEMPLATES_FOLDER
from innerproduct.sources.unfetchable import Unfetchable


@dataclass(frozen=True)
class RepoFiles:
    root: Path
    listed: list[str]  # from the root
    under: str = ""  # the subfolder in view
    download: Callable[[str], object] | None = None  # of a listed file, into the root
    values: int = 0  # about how many numbers its checkpoint holds, where the Hub says so

    @property
    def folder(self) -> Path:
        return self.root / self.under

    @cached_property
    def names(self) -> list[str]:
        start = f"{self.under}/" if self.under else ""
        return sorted(name.removeprefix(start) for name in self.listed if name.startswith(start))

    @property
    def above(self) -> "RepoFiles":
        return replace(self, under=self.under.rpartition("/")[0])

    def within(self, subfolder: str | None) -> "RepoFiles":
        inner = replace(self, under=subfolder or "")
        if subfolder and not inner.names:
            folders = {name.rpartition("/")[0] for name in self.listed if "/" in name}
            raise Unfetchable(f"it has no subfolder {subfolder!r} with files in it. {suggest(subfolder, folders)}")
        return inner

    def from_root(self, name: str) -> str:
        return PurePosixPath(self.under, name).as_posix()

    def lacking(self, names: list[str]) -> list[str]:
        """Those that are not on this machine yet."""
        return [name for name in names if not (self.folder / name).is_file()]

    def get(self, name: str) -> Path:
        if self.download and name in self.names and self.lacking([name]):
            self.download(self.from_root(name))
        return self.folder / name


def local_shelf(root: Path, subfolder: str | None = None) -> RepoFiles:
    """Not every file below the root, which may hold a data set: only those that could matter."""
    try:
        views = {root / above for above in PurePosixPath(subfolder or "", "*").parents}
        paths = [path for view in views if view.is_dir() for path in view.iterdir()]
        paths += [path for view in views for path in view.glob(f"{TEMPLATES_FOLDER}/*")]
        paths += [path for mark in (*MARKS, "*.gguf") for path in root.glob(f"*/{mark}")]
        listed = sorted({path.relative_to(root).as_posix() for path in paths if path.is_file()})
    except OSError as error:
        raise UserError(f"its folder cannot be read: {error.strerror}. Check its permissions.") from None
    return RepoFiles(root, listed).within(subfolder)
