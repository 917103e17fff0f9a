"""Whose a name is. A user may have called a step or an input `cases` before the workflow had one of that name.

A name from the first release always has the workflow's meaning. A later name has it only in a file that says so, as
the shipped files do, with a line such as `STANDARD = ["split", "rival"]`. A copy of a shipped step keeps that line.
"""

import ast
import functools
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from innerproduct.base.paths import layered
from innerproduct.config.schema import Schema, load_schema

# Never add to these.
FIRST_STEPS = {
    *("batch", "checkpoint", "context", "cosines", "count", "dot", "exact", "flip", "flipgrid", "layer", "listfirst"),
    *("loop", "match", "matrix", "meaning", "mismatch", "near", "neuron", "nicknames", "operations", "pairs"),
    *("project", "questions", "rank", "readings", "rows", "scaling", "shapes", "square", "superposition"),
    *("tokenize", "twolists", "vector", "work"),
}
FIRST_INPUTS = {"prompt", "other_prompt", "target", "words", "pairs", "nicknames", "sentences", "batches", "tokens"}


@dataclass(frozen=True)
class OwnNames:
    """The steps and inputs that mean what the user means by them."""

    steps: frozenset[str]
    inputs: frozenset[str]

    def schema(self, name: str) -> Schema:
        """The config's or a claims file's, with no rule and no default for an input that is the user's."""
        return self._loosened(load_schema(name))

    def _loosened(self, part: Schema) -> Schema:
        if part is load_schema("inputs"):
            kept = {name: rule for name, rule in part["properties"].items() if name not in self.inputs}
            return {**part, "properties": kept}
        return {key: self._loosened(value) if isinstance(value, dict) else value for key, value in part.items()}


@functools.cache
def parsed(source: bytes) -> ast.Module:
    return ast.parse(source)


def declared(module: ast.Module) -> set[str]:
    lines = (
        node for node in module.body if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "STANDARD"
    )
    return {str(node.value) for line in lines for node in ast.walk(line) if isinstance(node, ast.Constant)}


def step_files() -> dict[str, Path]:
    return {file.stem: file for folder in reversed(layered("steps")) for file in folder.glob("[!_.]*.py")}


def own_names(sources: Mapping[str, bytes] | None = None) -> OwnNames:
    """`sources` holds the files in steps/, by name without .py. By default they are the working folder's."""
    if sources is None:
        sources = {name: file.read_bytes() for name, file in step_files().items()}
    steps, inputs = set[str](), set[str]()
    for name, source in sources.items():
        with suppress(SyntaxError, ValueError):  # reported, with its line, when the steps are read
            module = parsed(source)
            steps |= {name} - FIRST_STEPS - declared(module)
            inputs |= set(_read_by(module)) - FIRST_INPUTS - declared(module) - {"model", "architecture"}
    return OwnNames(frozenset(steps), frozenset(inputs))


def _read_by(module: ast.Module) -> Iterable[str]:
    for node in module.body:
        if isinstance(node, ast.FunctionDef) and node.name == "measure":
            yield from (one.arg for one in (*node.args.args, *node.args.kwonlyargs))
