"""The steps and plots that exist, the user's own included. Their source is read, not imported, to plan a run."""

import ast
import importlib
import sys
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from innerproduct.base.errors import UserError, suggest
from innerproduct.base.paths import layered
from innerproduct.config.names import OwnNames, declared, own_names, parsed, step_files

# The user's steps/ and the shipped one form one package, so that either can import from the other with a dot.
PACKAGE = "innerproduct_steps"
RESERVED = {"all", "archive", "claims", "collect", "compare", "plot", "publish", "record", "report", "source", "status"}


@dataclass(frozen=True)
class Step:
    name: str
    file: Path
    parameters: tuple[str, ...]
    optional: frozenset[str]
    plots: frozenset[str]  # which of `plot` and `plot_all` it has
    own: bool = False  # the user's, with a meaning of their own: no shipped plot, chapter or claim is about it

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


def find_steps() -> dict[str, Step]:
    own = own_names()
    steps = [_read_step(name, own) for name in sorted(step_files())]
    return {step.name: step for step in steps if step}


def check_inputs(inputs: dict[str, Any], steps: dict[str, Step], standard: set[str]) -> None:
    read = standard | {name for step in steps.values() for name in step.inputs}
    for name in inputs.keys() - read:
        raise UserError(f"inputs.{name} is not a setting, and no step reads it. {suggest(name, read)}")
    for step in steps.values():
        for name in set(step.inputs) - inputs.keys() - step.optional:
            raise UserError(f"steps/{step.name}.py reads inputs.{name}, which the config lacks. Add it under `inputs`.")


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
        return parsed(file.read_bytes())
    except (SyntaxError, ValueError) as error:
        line, cause = getattr(error, "lineno", 1), getattr(error, "msg", error)
        raise UserError(f"{file}, line {line}: not valid Python ({cause}). Mend the file.") from None


def _functions(module: ast.Module) -> dict[str, ast.arguments]:
    return {node.name: node.args for node in module.body if isinstance(node, ast.FunctionDef)}


def _read_step(name: str, own: OwnNames) -> Step | None:
    file, plot_file = find_file(f"{name}.py"), find_file(f"plots/{name}.py")
    if file is None or (arguments := _functions(module := parse(file)).get("measure")) is None:
        return None  # a helper that steps import
    if name in RESERVED or not (name.isidentifier() and name.isascii()):
        raise UserError(f"{file} cannot be a step: its name is reserved or is not a Python name. Rename the file.")
    ordered, by_keyword = [one.arg for one in arguments.args], [one.arg for one in arguments.kwonlyargs]
    optional = ordered[len(ordered) - len(arguments.defaults) :]
    optional += [name for name, default in zip(by_keyword, arguments.kw_defaults, strict=True) if default]
    # The workflow's meaning of an input is not to be had where the user has taken its name.
    taken = own.inputs & declared(module) & set(optional)
    parameters = tuple(one for one in (*ordered, *by_keyword) if one not in taken)
    plots = _plots(plot_file, file, name in own.steps) if plot_file else frozenset()
    return Step(name, file, parameters, frozenset(optional), plots, name in own.steps)


def _plots(plot_file: Path, step_file: Path, own: bool) -> frozenset[str]:
    module = parse(plot_file)
    of_another_step = own and (plot_file.parents[1] != step_file.parent or step_file.stem in declared(module))
    return frozenset(() if of_another_step else _functions(module).keys() & {"plot", "plot_all"})
