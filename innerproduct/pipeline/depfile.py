"""What a job of the user's read, recorded as it runs and kept beside its result, as a compiler's depfile is.

A key is made before the job runs, so it cannot hold the files that the job's own code chooses to open.
"""

import functools
import importlib.util
import os
import sys
import sysconfig
import threading
import traceback
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from innerproduct.base.files import digest, file_sha256, read_checked, write_checked
from innerproduct.base.hashes import settled_stamp, stamp
from innerproduct.base.paths import CACHE, PACKAGE

# A larger file is known by its stamp alone, which costs a second run of the step if it is only touched or copied.
HASHED_BYTES = 64_000_000
UNSEEN_READS = {
    **dict.fromkeys(["subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.fork"], "started a process"),
    **dict.fromkeys(["socket.connect", "socket.sendto"], "used the network"),
}
STANDARD_LIBRARY = sysconfig.get_path("stdlib")
LIBRARIES = tuple(f"{sysconfig.get_path(name)}/" for name in ("stdlib", "platstdlib", "purelib", "platlib"))
INSTALLED = LIBRARIES[2:]
ASKS_FOR_TIMES = {"", "stat", "lstat", "getmtime", "getctime", "getatime"}


@dataclass
class Depfile:
    """Each path is as the job spelt it, so a relative one moves with the working folder."""

    states: dict[str, str] = field(default_factory=dict)
    hashes: dict[str, str] = field(default_factory=dict)
    listings: dict[str, str] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)  # of the environment, as digests: one may be a password
    opened: list[str] = field(default_factory=list)  # the files whose content was read, those in the key too
    folder: str | None = None  # the working folder, where an absolute path may have been made from it
    uncached: str | None = None  # why the result may not be used again

    @classmethod
    def load(cls, key: str) -> "Depfile | None":
        if not (path := _path(key)).exists():
            return None
        return cls(**read_checked(path) or {"uncached": "has a damaged record of what it read"})

    def save(self, key: str) -> None:
        write_checked(_path(key), asdict(self))

    def is_fresh(self) -> bool:
        return (
            not self.uncached
            and self.folder in (None, str(Path.cwd()))
            and all(digest(os.environ.get(name)) == value for name, value in self.variables.items())
            and all(_listing(Path(name)) == listing for name, listing in self.listings.items())
            and all(_state(Path(name)) == state or self._has_same_bytes(name) for name, state in self.states.items())
        )

    def _has_same_bytes(self, name: str) -> bool:
        return name in self.hashes and _hash(Path(name)) == self.hashes[name]


class Recorder:
    def __init__(self, in_key: Collection[str] = ()) -> None:
        """The files `in_key` need no second check."""
        self.depfile = Depfile()
        self._in_key, self._home = in_key, Path.cwd()
        self._ignored = ("/proc/", "/sys/", f"{self._home / CACHE}/", f"{self._home}/.snakemake/")
        self._opened: set[str] = set()
        self._timed: set[str] = set()
        self._made: set[Path] = set()
        self._written: set[Path] = set()
        self._new_folders: set[Path] = set()
        self._looking = threading.local()
        self._on = False

    @contextmanager
    def recording(self, named: Iterable[Path] = ()) -> Iterator[None]:
        """`named` are files that the job may read through a library that raises no audit event."""
        guessed = {file: _state(file) for file in named}
        sys.addaudithook(self._hear)
        with ExitStack() as undo:
            for name in ("stat", "lstat", "access"):
                self._wrap(undo, [os], name, self._stat)
            self._wrap_environment(undo)
            self._wrap_native_readers(undo)
            self._on = True
            try:
                yield
            finally:
                self._on = False
                os.chdir(self._home)
        for file, state in guessed.items():
            if file.absolute() not in self._written:
                self._look(file)
                self.depfile.uncached = self.depfile.uncached if _state(file) == state else f"saw {file.name} change"
        self._finish()

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if not self._on:
            return
        if event == "open":
            self._quietly(self._open, arguments[0], arguments[2])
        elif event in ("os.listdir", "os.scandir"):
            self._quietly(self._list, arguments[0] or ".", event, sys._getframe(1).f_code.co_filename)
        elif event == "sqlite3.connect":
            self._quietly(self._open_database, arguments[0])
        elif event == "os.mkdir":
            self._quietly(self._make_folder, arguments[0])
        elif event in UNSEEN_READS and not _library_is_loading():
            self.depfile.uncached = UNSEEN_READS[event]

    def _quietly(self, note: Callable[..., None], path: Any, *more: Any) -> None:
        """The recorder's own reading is not recorded, and a bad path is for the job's own call to refuse."""
        if self._on and not getattr(self._looking, "now", False):
            self._looking.now = True
            try:
                with suppress(TypeError, ValueError, OSError):
                    note(Path(os.fsdecode(path)), *more)
            finally:
                self._looking.now = False

    def _open(self, path: Path, flags: int = os.O_RDONLY) -> None:
        if flags & (os.O_WRONLY | os.O_RDWR):
            self._written.add(path.absolute())
        if flags & (os.O_TRUNC | os.O_EXCL):
            self._made.add(path.absolute())
        if path.parent.name == "__pycache__":
            path = Path(importlib.util.source_from_cache(str(path)))
        if not flags & os.O_WRONLY and (name := self._name(path)):
            if not name.startswith(LIBRARIES) and not _library_is_loading():
                self._opened.add(name)
            self._note_state(name, path)

    def _open_database(self, path: Path) -> None:
        name = str(path).removeprefix("file:").partition("?")[0]
        self._open(Path(name))
        self._open(Path(f"{name}-wal"))

    def _stat(self, path: Path) -> None:
        """Where the user's code asks for a file's times, the same bytes no longer make it the same file."""
        self._look(path)
        if (called := _called_by_user()) is not None and called in ASKS_FOR_TIMES and (name := self._name(path)):
            self._timed.add(name)

    def _look(self, path: Path) -> None:
        if (name := self._name(path)) and not name.startswith(LIBRARIES):
            self._note_state(name, path)

    def _list(self, folder: Path, event: str, caller: str) -> None:
        """Python's search for a module lists every folder on its path. The module itself is opened."""
        if "importlib" not in caller and (name := self._name(folder)) and not name.startswith(LIBRARIES):
            self.depfile.listings.setdefault(name, _listing(folder))
            self._pin(name)
            if event == "os.scandir" and not caller.startswith((STANDARD_LIBRARY, "<frozen")):
                for child in folder.iterdir():  # its entries give sizes and times with no further event
                    self._look(child)

    def _make_folder(self, folder: Path) -> None:
        if not folder.exists():
            self._new_folders.add(folder.absolute())

    def _name(self, path: Path) -> str | None:
        whole = path.absolute()
        if whole in self._made or f"{whole}/".startswith(self._ignored) or "__pycache__" in whole.parts:
            return None
        return str(path if Path.cwd() == self._home else whole)

    def _note_state(self, name: str, path: Path) -> None:
        if name in self.depfile.states or str(path.absolute()) in self._in_key:
            return
        if not name.startswith(LIBRARIES) and path.is_file():
            settled_stamp(path)
            if hashed := _hash(path):
                self.depfile.hashes[name] = hashed
        self.depfile.states[name] = _state(path)
        self._pin(name)

    def _pin(self, name: str) -> None:
        if Path(name).is_absolute() and not name.startswith(LIBRARIES) and not _library_is_loading():
            self.depfile.folder = str(self._home)

    def _wrap(self, undo: ExitStack, holders: list[Any], name: str, note: Callable[[Path], None]) -> None:
        original = getattr(holders[0], name)

        @functools.wraps(original, updated=())
        def noted(*arguments: Any, **options: Any) -> Any:
            self._quietly(note, next(iter([*arguments, *options.values()]), None))
            return original(*arguments, **options)

        for able in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):  # which shutil consults
            able |= {noted} if original in able else set()
        for holder in holders:
            setattr(holder, name, noted)
            undo.callback(setattr, holder, name, original)

    def _wrap_environment(self, undo: ExitStack) -> None:
        """Only the variables that the user's own code reads. Libraries read many that change no result."""
        kind = type(os.environ)
        read, before = kind.__getitem__, dict(os.environ)

        def noted(environment: Any, name: Any) -> Any:
            if self._on and isinstance(name, str) and _called_by_user() is not None:
                self.depfile.variables[name] = digest(before.get(name))
            return read(environment, name)

        kind.__getitem__ = noted  # type: ignore[method-assign]
        undo.callback(setattr, kind, "__getitem__", read)

    def _wrap_native_readers(self, undo: ExitStack) -> None:
        """Those of the workflow's own libraries, which open files without Python."""
        import safetensors
        import tokenizers

        modules = [module for name, module in sys.modules.items() if name.partition(".")[0] == "safetensors"]
        self._wrap(undo, [safetensors, *filter(lambda m: "safe_open" in vars(m), modules)], "safe_open", self._open)
        self._wrap(undo, [tokenizers.Tokenizer], "from_file", self._open)

    def _finish(self) -> None:
        depfile, scratch = self.depfile, [folder for folder in self._new_folders if not folder.exists()]
        for records in (depfile.states, depfile.hashes, depfile.listings):
            for name in [name for name in records if any(map(Path(name).absolute().is_relative_to, scratch))]:
                del records[name]
        depfile.hashes = {name: hashed for name, hashed in depfile.hashes.items() if name not in self._timed}
        files = [Path(name).absolute() for name in self._opened if Path(name).is_file()]
        depfile.opened = sorted(
            {str(file.relative_to(self._home) if file.is_relative_to(self._home) else file) for file in files}
        )
        if not depfile.uncached and not depfile.is_fresh():
            depfile.uncached = "read a file that changed while it ran"


def _called_by_user() -> str | None:
    """The function of the standard library that the user's code has called, "" for a direct call, or None."""
    called = ""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        file = frame.f_code.co_filename
        if file.startswith((*INSTALLED, f"{PACKAGE}/")) and file != __file__:
            return None
        if file.startswith((STANDARD_LIBRARY, "<frozen")):
            called = frame.f_code.co_name
        elif file != __file__:
            return called
    return None


def _library_is_loading() -> bool:
    """What a library reads as it is imported, such as the time zone, is the machine's and not the user's."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()) if frame.f_code.co_name == "<module>")
    # A console script or a test runner is a library's module too, but nothing is importing it.
    if (module := next(frames, None)) is None or module.f_back is None:
        return False
    return module.f_code.co_filename.startswith(LIBRARIES) and "importlib" in module.f_back.f_code.co_filename


def _path(key: str) -> Path:
    """Apart from the entry, so that a key whose entry is deleted is still not given to another result."""
    return CACHE / "depfiles" / f"{key}.d"


def _state(path: Path) -> str:
    try:
        state = str(stamp(path)) if path.is_file() else "folder" if path.is_dir() else str(path.exists())
        return f"{state}, a link to {path.readlink()}" if path.is_symlink() else state
    except OSError as error:
        return str(error.strerror)


def _hash(path: Path) -> str | None:
    with suppress(OSError):
        return file_sha256(path) if path.is_file() and path.stat().st_size <= HASHED_BYTES else None
    return None


def _listing(folder: Path) -> str:
    try:
        return digest(sorted((child.name, child.is_dir()) for child in folder.iterdir() if child.name != "__pycache__"))
    except OSError as error:
        return str(error.strerror)
