"""The steps and plots that exist, the user's own included. Their source is read, not imported, to plan a run."""

import ast
import functools
import importlib
import re
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from pathlib import Path
from types import ModuleType

from innerproduct.base import paths
from innerproduct.base.errors import UserError, suggest
from innerproduct.base.files import sha256
from innerproduct.base.paths import layered

# The user's steps/ and the shipped one form one package, so that either can import from the other with a dot.
PACKAGE = "innerproduct_steps"
RESERVED = {"all", "archive", "claims", "collect", "compare", "plot", "publish", "record", "report", "source", "status"}
# Comparisons and the checks before a download read these too, so no step can give them a meaning of its own.
RUN_INPUTS = {"prompt", "target"}
DEFAULT = "default"


@dataclass(frozen=True)
class Step:
    name: str
    file: Path
    parameters: tuple[str, ...]
    optional: frozenset[str]
    plots: frozenset[str]  # which of `plot` and `plot_all` it has
    incidental: frozenset[str] = frozenset()  # optional and after `*`: inputs that it is just as true without
    own: bool = False  # the file is the user's
    replaces: bool = False  # and a shipped step has its name
    by_default: bool = True  # false where the file says `BY_DEFAULT = False`: it runs only for a model that lists it

    @property
    def needs_weights(self) -> bool:
        return "model" in self.parameters and "model" not in self.optional

    @property
    def is_foundation(self) -> bool:
        return not {"model", "architecture"} & set(self.parameters)

    @property
    def inputs(self) -> list[str]:
        return [name for name in self.parameters if name not in ("model", "architecture")]


def find_file(relative: str) -> Path | None:
    return next((folder / relative for folder in layered("steps") if (folder / relative).is_file()), None)


def is_shipped(file: Path) -> bool:
    """In a clone the user's steps lie among the shipped ones, so steps/SHA256SUMS tells them apart."""
    folder = paths.ROOT / "steps"
    return folder in file.parents and _shipped().get(file.relative_to(folder).as_posix()) == sha256(file.read_bytes())


def find_steps() -> dict[str, Step]:
    return {step.name: step for name in sorted(_step_files()) if (step := _read_step(name))}


def own_inputs() -> set[str]:
    """Those that the user's steps read, which may therefore be of any type."""
    read = set[str]()
    for name, file in _step_files().items():
        with suppress(UserError):  # a broken step stops a run, but must not stop load.py
            read |= set(step.inputs if not is_shipped(file) and (step := _read_step(name)) else ())
    return read - RUN_INPUTS


def choose_steps(place: str, listed: Sequence[str] | None, steps: Mapping[str, Step]) -> set[str]:
    """The steps that a model's `steps:` stands for."""
    on_models = {name for name, step in steps.items() if not step.is_foundation}
    names = {name.strip() for name in (listed if listed is not None else [DEFAULT])}
    for name in sorted(names - on_models - {DEFAULT}):
        if name in steps:
            raise UserError(f"{place} lists the step {name!r}, which needs no model, and always runs. Remove it.")
        raise UserError(
            f"{place} lists the step {name!r}, which does not exist. {suggest(name, {*on_models, DEFAULT})}"
        )
    return {name for name in on_models if name in names or (DEFAULT in names and steps[name].by_default)}


def import_step(name: str) -> ModuleType:
    """`name` is such as "dot" or "plots.dot"."""
    folders = [str(folder) for folder in layered("steps")]
    if getattr(sys.modules.get(PACKAGE), "__path__", None) != folders:
        for loaded in [module for module in sys.modules if module.partition(".")[0] == PACKAGE]:
            del sys.modules[loaded]
        for package, below in ((PACKAGE, ""), (f"{PACKAGE}.plots", "plots")):
            spec = ModuleSpec(package, None, is_package=True)
            spec.submodule_search_locations = [str(Path(folder, below)) for folder in folders]
            sys.modules[package] = module_from_spec(spec)
    # A .pyc is trusted on its source's size and second of writing, so it could hide an edit from a new cache key.
    before, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        return importlib.import_module(f"{PACKAGE}.{name}")
    finally:
        sys.dont_write_bytecode = before


def parse(file: Path) -> ast.Module:
    try:
        return _parsed(file.read_bytes())
    except (SyntaxError, ValueError) as error:
        line, cause = getattr(error, "lineno", 1), getattr(error, "msg", error)
        raise UserError(f"{file}, line {line}: not valid Python ({cause}). Mend the file.") from None


def functions_in(relative: str) -> dict[str, ast.arguments]:
    """At the top of a file under steps/, if there is one."""
    body = parse(file).body if (file := find_file(relative)) else []
    return {node.name: node.args for node in body if isinstance(node, ast.FunctionDef)}


@functools.cache
def _shipped() -> dict[str, str]:
    lines = (paths.ROOT / "steps" / "SHA256SUMS").read_text("utf-8").splitlines()
    return {name: hashed for hashed, name in map(str.split, lines)}


def _step_files() -> dict[str, Path]:
    return {file.stem: file for folder in reversed(layered("steps")) for file in folder.glob("[!_.]*.py")}


@functools.cache
def _parsed(source: bytes) -> ast.Module:
    return ast.parse(source)


def _read_step(name: str) -> Step | None:
    file, arguments = find_file(f"{name}.py"), functions_in(f"{name}.py").get("measure")
    if file is None or arguments is None:
        return None  # a helper that steps import
    if name in RESERVED or not (name.isidentifier() and name.isascii()):
        raise UserError(f"{file} cannot be a step: its name is reserved or is not a Python name. Rename the file.")
    ordered, by_keyword = [each.arg for each in arguments.args], [each.arg for each in arguments.kwonlyargs]
    optional = ordered[len(ordered) - len(arguments.defaults) :]
    optional += [name for name, default in zip(by_keyword, arguments.kw_defaults, strict=True) if default]
    opts_out = re.search(rb"^BY_DEFAULT\b[^=\n]*=\s*False\b", file.read_bytes(), re.MULTILINE)
    own = not is_shipped(file)
    return Step(
        name,
        file,
        parameters=(*ordered, *by_keyword),
        optional=frozenset(optional),
        plots=frozenset(functions_in(f"plots/{name}.py").keys() & {"plot", "plot_all"}),
        incidental=frozenset(optional) & frozenset(by_keyword),
        own=own,
        replaces=own and file.name in _shipped(),
        by_default=not opts_out,
    )
