"""The files that a folder or a commit offers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path, PurePosixPath

from innerproduct.base.errors import UserError, suggest
from innerproduct.formats.registry import CONTAINERS
from innerproduct.sources.side_files import TEMPLATES_FOLDER
from innerproduct.sources.unfetchable import Unfetchable


@dataclass(frozen=True)
class RepoFiles:
    root: Path
    listed: list[str]  # from the root
    under: str = ""  # the subfolder in view
    download: Callable[[str], object] | None = None  # of a listed file, into the root
    read_start: Callable[[str, int], bytes] | None = None  # so many bytes of a listed file, which is not kept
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

    @property
    def folders_with_models(self) -> list[str]:
        inner = {name.rpartition("/")[0] for name in self.names if "/" in name and _is_a_model(name.rpartition("/")[2])}
        return sorted(inner)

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


def _is_a_model(file: str) -> bool:
    return any(container.find([file]) for container in CONTAINERS)


def local_files(root: Path, subfolder: str | None = None) -> RepoFiles:
    """Not every file below the root, which may hold a data set: only those that could matter."""
    try:
        views = {root / above for above in PurePosixPath(subfolder or "", "*").parents}
        paths = [path for view in views if view.is_dir() for path in view.iterdir()]
        paths += [path for view in views for path in view.glob(f"{TEMPLATES_FOLDER}/*")]
        if subfolder or not any(
            _is_a_model(path.name) for path in paths
        ):  # only to say which subfolders could be meant
            paths += [path for path in root.glob("*/*") if _is_a_model(path.name)]
        listed = sorted({path.relative_to(root).as_posix() for path in paths if path.is_file()})
    except OSError as error:
        raise UserError(f"its folder cannot be read: {error.strerror}. Check its permissions.") from None
    return RepoFiles(root, listed).within(subfolder)
