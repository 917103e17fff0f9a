"""The parts of a cache key that stand for code."""

import functools
import platform
import re
from importlib import metadata
from pathlib import Path

from innerproduct.base.files import digest, file_sha256, files_under, sha256
from innerproduct.base.paths import PACKAGE
from innerproduct.config.steps import find_file

MEASURING_LIBRARIES = ("torch", "transformers", "tokenizers", "safetensors", "numpy", "pandas")
PLOTTING_LIBRARIES = ("matplotlib", "numpy")
REPORTING_LIBRARIES = ("jinja2", "markdown-it-py", "typst", "matplotlib")

# Parsing every file would take a good part of a run in which nothing has changed.
IMPORT = re.compile(r"^[ \t]*(?:from\s+([\w.]+)\s+import\s+(\([^)]*\)|.*)|import\s+(.*))", re.MULTILINE)


@functools.cache
def version(library: str) -> str:
    return platform.python_version() if library == "python" else metadata.version(library)


def versions(libraries: tuple[str, ...]) -> dict[str, str]:
    return {library: version(library) for library in ("python", *libraries)}


def folder_digest(folder: Path) -> str:
    return digest({name: file_sha256(path) for name, path in files_under(folder).items()})


class Code:
    """Reads each file once."""

    def __init__(self) -> None:
        self._files: dict[Path, tuple[str, list[Path]]] = {}
        self._digests: dict[tuple[Path | str, ...], str] = {}

    def digest(self, *roots: Path | str) -> str:
        """Of these files, or modules of this package, and of all that they import from it or from steps/."""
        if roots not in self._digests:
            waiting = [PACKAGE / root for root in roots]
            reached: dict[Path, str] = {}
            while waiting:
                if (file := waiting.pop()) not in reached:
                    reached[file], imported = self._read(file)
                    waiting += imported
            self._digests[roots] = digest(sorted(reached.values()))
        return self._digests[roots]

    def _read(self, file: Path) -> tuple[str, list[Path]]:
        if file not in self._files:
            source = file.read_bytes()
            modules = []
            for parent, names, plain in IMPORT.findall(source.decode(errors="replace")):
                joint = "" if parent.endswith(".") else "."
                modules += [parent, *(parent + joint + name for name in re.findall(r"\w+", names))]
                modules += re.findall(r"[\w.]+", plain)
            found = (_locate(module, in_plots=file.parent.name == "plots") for module in set(modules))
            self._files[file] = (sha256(source), [path for path in found if path])
        return self._files[file]


def _locate(module: str, in_plots: bool) -> Path | None:
    top, _, rest = module.partition(".")
    relative = rest.strip(".").replace(".", "/")
    if top == "innerproduct" and relative:
        return path if (path := PACKAGE / f"{relative}.py").is_file() else None
    if top in ("", "steps") and relative:
        return find_file(f"plots/{relative}.py" if in_plots and not top and rest[0] != "." else f"{relative}.py")
    return None
