"""The part of a cache key that stands for code and data: every file that a job reads, and the libraries' versions."""

import ast
import functools
import platform
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

from innerproduct.base.files import digest, files_under, read_checked, write_checked
from innerproduct.base.hashes import Hashes, Stamp
from innerproduct.base.paths import CACHE, PACKAGE, RESULTS, ROOT, layered
from innerproduct.config.steps import PACKAGE as STEPS
from innerproduct.config.steps import is_shipped, parse

MEASURING_LIBRARIES = ("torch", "transformers", "tokenizers", "safetensors", "numpy", "pandas")
# Parsing every file would take a good part of a run in which nothing has changed.
IMPORTS = CACHE / "imports.json"
# With any of these a file can run another that no import statement names.
INDIRECT = {"importlib", "runpy", "__import__"}
# The package's top imports on demand, so a file that uses it can run any module and any step.
API = "innerproduct"


@functools.cache
def version(library: str) -> str | None:
    if library == "python":
        return platform.python_version()
    # Not metadata.version, which parses each library's whole description.
    installed = metadata.distributions(name=library)
    described = next((each.read_text("METADATA") or each.read_text("PKG-INFO") for each in installed), None)
    return next((line[1] for line in re.finditer(r"^Version: (\S+)", described or "", re.MULTILINE)), None)


def versions(libraries: Iterable[str]) -> dict[str, str | None]:
    return {library: version(library) for library in ("python", *libraries)}


@dataclass(frozen=True)
class Read:
    """Files as they were when a key was made from them."""

    digest: str
    stamps: dict[str, Stamp]
    libraries: frozenset[str] = frozenset()
    own_code: frozenset[Path] = frozenset()  # the user's modules among them


class Files:
    def __init__(self, hashes: Hashes, steps: Iterable[str]) -> None:
        self._step_names = list(steps)
        self._hashes = hashes
        self._remembered = read_checked(IMPORTS)
        self._imports: dict[str, list[str]] = {}
        # A user's file stands in for the shipped one of its name.
        self._steps = {name: file for folder in layered("steps")[::-1] for name, file in files_under(folder).items()}
        self._modules = {_module(f"{STEPS}/{name}"): file for name, file in self._steps.items() if name.endswith(".py")}
        self._package = {name: file for name, file in files_under(PACKAGE).items() if not name.startswith("bundled/")}
        self._modules |= {_module(f"innerproduct/{n}"): file for n, file in self._package.items() if n.endswith(".py")}
        data = {Path("innerproduct", name): file for name, file in self._package.items() if not name.endswith(".py")}
        self._package_data = {f"{_module(str(name.parent))}/{name.name}": file for name, file in data.items()}
        self._reached = functools.cache(self._follow)
        self._direct = functools.cache(self._imported_by)
        self.code = functools.cache(self._code)

    def data(self, files: dict[str, Path]) -> Read:
        """By the names given, so that the key is the same in any folder."""
        hashes = {name: self._hashes.sha256(file) for name, file in files.items()}
        return Read(digest(hashes), {str(file): self._hashes.stamps[str(file)] for file in files.values()})

    def save(self) -> None:
        if self._imports.keys() - self._remembered.keys():
            write_checked(IMPORTS, self._imports)

    def _code(self, *modules: str) -> Read:
        """These modules, all that they import, the data beside them, and the code that runs any job."""
        reached = frozenset().union(*map(self._reached, modules))
        files = {name: self._modules[name] for name in reached if name in self._modules}
        files |= {name: file for name, file in self._package_data.items() if name.rpartition("/")[0] in reached}
        own = {name: file for name, file in files.items() if self._is_own(name, file)}
        if API in reached:
            files |= {f"{API}/{name}": file for name, file in self._package.items()} | self._steps
        elif own:
            files |= self._steps if any(INDIRECT & self._direct(name) for name in own) else self._loose
        libraries = frozenset({name.partition(".")[0] for name in reached} - {STEPS, API, *INDIRECT})
        libraries = libraries - sys.stdlib_module_names | ({"torch"} if API in reached else set())
        read, engine = self.data(files), self._engine
        whole = digest(read.digest, engine.digest, versions(sorted(libraries)))
        return Read(whole, read.stamps | engine.stamps, libraries, frozenset(own.values()))

    def _is_own(self, module: str, file: Path) -> bool:
        """The __init__.py of steps/ and of its plots/ is never run."""
        return module.partition(".")[0] != API and module not in (STEPS, f"{STEPS}.plots") and not is_shipped(file)

    @functools.cached_property
    def _engine(self) -> Read:
        rules = {f"workflow/{name}": file for name, file in files_under(ROOT / "workflow").items()}
        return self.data(rules | {name: file for name, file in self._package.items() if name.startswith("pipeline/")})

    @functools.cached_property
    def _loose(self) -> dict[str, Path]:
        """Under steps/, whatever is no step or plot and is imported by none. Any of them may read it."""
        tops = [f"{STEPS}.{name}" for name in self._step_names]
        tops += [name for name in self._modules if name.startswith(f"{STEPS}.plots.")]
        known = {self._modules.get(name) for top in tops if top in self._modules for name in self._reached(top)}
        return {name: file for name, file in self._steps.items() if file not in known}

    def _follow(self, root: str) -> frozenset[str]:
        reached, waiting = set(), [root]
        while waiting:
            if (name := waiting.pop()) not in reached:
                reached.add(name)
                waiting += self._direct(name) if name in self._modules and name != API else []
        return frozenset(reached)

    def _imported_by(self, module: str) -> set[str]:
        """With the packages on the way to each, whose __init__.py runs too."""
        file = self._modules[module]
        hashed = self._hashes.sha256(file)
        self._imports[hashed] = self._remembered[hashed] if hashed in self._remembered else _written_imports(file)
        package = module.split(".") if file.name == "__init__.py" else module.split(".")[:-1]
        found = set()
        for written in [*self._imports[hashed], module]:
            dots, parts = len(written) - len(written.lstrip(".")), written.lstrip(".").split(".")
            if dots:
                parts = [*package[: len(package) - dots + 1], *parts]
            elif parts[0] == "steps":
                parts[0] = STEPS
            elif module.partition(".")[0] != "innerproduct" and parts[0] not in ("innerproduct", STEPS):
                self._find_beside(parts)
            below_top = parts[0] == API and ".".join(parts[:2]) in self._modules and len(parts) > 1
            found |= {".".join(parts[:end]) for end in range(1 + below_top, len(parts) + 1)}
        return found

    def _find_beside(self, parts: list[str]) -> None:
        """A module of the user's that lies next to the Snakefile, or in the working folder."""
        for end in range(1, len(parts) + 1):
            for folder in (ROOT, Path.cwd()):
                for file in (folder.joinpath(*parts[:end], "__init__.py"), folder / f"{'/'.join(parts[:end])}.py"):
                    if file.is_file():
                        self._modules.setdefault(".".join(parts[:end]), file)
            if not any((folder / parts[0]).is_dir() for folder in (ROOT, Path.cwd())):
                return


def named_files(value: Any) -> dict[str, Path]:
    """The files that an input names. A folder stands for its files if it lies inside the working folder."""
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return {name: file for item in items for name, file in named_files(item).items()}
    try:
        path = Path(value).expanduser().absolute()
        if path.is_dir() and Path.cwd() in path.resolve().parents and path.resolve() != RESULTS.resolve():
            return {f"{value.rstrip('/')}/{name}": file for name, file in files_under(path).items()}
        return {value: path} if path.is_file() else {}
    except (TypeError, ValueError, OSError, RuntimeError):  # no path at all
        return {}


def files_named_in(code: Iterable[Path]) -> set[Path]:
    """The files that the strings in this code name, from the working folder or from the code's own."""
    found = set()
    for file in code:
        strings = {node.value for node in ast.walk(parse(file)) if isinstance(node, ast.Constant)}
        whole = [text for text in strings if isinstance(text, str)]
        quoted = [name for text in whole for name in re.findall(r"'([^'\n]+)'", text)]  # as SQL names a file
        for text in whole + quoted:
            with suppress(ValueError, OSError, RuntimeError):  # no path at all
                found |= {path for path in (Path(text).expanduser(), file.parent / text) if path.is_file()}
    return found


def _module(name: str) -> str:
    return name.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


def _written_imports(file: Path) -> list[str]:
    """Wherever they stand in the file. `from a import b` gives a.b, since b may be a module."""
    found, waiting = {"__import__"} if b"__import__" in file.read_bytes() else set(), list[ast.AST](parse(file).body)
    for node in waiting:
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            parent = "." * node.level + (f"{node.module}." if node.module else "")
            found |= {parent + alias.name for alias in node.names}
        waiting += [child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.expr)]
    return sorted(found)
