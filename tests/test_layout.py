"""The rules of docs/architecture.md that import-linter cannot state."""

import ast

import jinja2
import numpy as np
import pytest
import safetensors.numpy
from jinja2 import nodes
from typeguard import TypeCheckError

from innerproduct.config import fields
from innerproduct.config.schema import default_config, load_schema
from tests.support import tiny
from tests.support.project import REPO, clone
from tests.support.stored import conforms, typed

ORDERINGS = {"lt", "lteq", "gt", "gteq"}
ARITHMETIC = (nodes.Sub, nodes.Mul, nodes.Div, nodes.FloorDiv, nodes.Mod, nodes.Pow)
NPZ = """
import numpy

from innerproduct.formats.container import Container, Description
from innerproduct.formats.protocol import ALL, Stored, Weights, cut

class NpzWeights(Weights):
    def __init__(self, path):
        self.file = numpy.load(path)
        self.tensors = {name: Stored(held.shape, str(held.dtype), held.nbytes) for name, held in self.file.items()}

    def read(self, name, rows=ALL):
        import torch

        return cut(torch.from_numpy(self.file[name]), rows)

class Npz(Container):
    def find(self, names):
        return [name for name in names if name == "model.npz"]

    def describe(self, checkpoint):
        return Description(checkpoint.settings)

    def open(self, checkpoint):
        return NpzWeights(checkpoint.paths[0])
"""


def decisions_in(template):
    """The lines that weigh one number against another, or work out a new one."""
    tree = jinja2.Environment().parse(template)
    weighing = [node for node in tree.find_all(nodes.Compare) if ORDERINGS & {each.op for each in node.ops}]
    return sorted({node.lineno for node in [*weighing, *tree.find_all(ARITHMETIC)]})


def test_a_template_only_words_what_a_step_decided():
    assert decisions_in("{{ a == b }}\n{% if a > 0.5 %}\n{{ a - b }}{% endif %}") == [2, 3]
    # teaching.md groups a published value's digits by its size, which says nothing about a model.
    files = set((REPO / "templates").rglob("*.md")) - {REPO / "templates/teaching.md"}
    assert len(files) > 40
    assert {file.name: lines for file in files if (lines := decisions_in(file.read_text()))} == {}


def test_a_shipped_step_can_be_replaced_without_changing_another():
    imported = {
        name
        for file in (REPO / "steps").glob("*.py")
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.ImportFrom) and node.level
        for name in ([node.module] if node.module else [alias.name for alias in node.names])
    }
    assert "_loops" in imported and {name for name in imported if not name.startswith("_")} == set()


def test_the_types_of_a_config_have_the_keys_of_its_schema():
    config = load_schema("config")["properties"]
    for kind, keys in [
        (fields.Config, config),
        (fields.ModelEntry, config["models"]["items"]["properties"]),
        (fields.ReportSettings, config["report"]["properties"]),
        (fields.Export, config["export"]["additionalProperties"]["properties"]),
    ]:
        assert kind.__annotations__.keys() == keys.keys(), kind
    conforms(default_config(), fields.Config)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda numbers: numbers["claims"][-1].update(own="yes"), "own"),
        (lambda numbers: numbers["models"]["tiny"]["source"].update(colour=1), "colour"),
        (lambda numbers: numbers["provenance"].pop("threads"), "threads"),
    ],
)
def test_numbers_that_are_not_of_their_type_would_be_noticed(built, spoil, message):
    numbers = built.numbers
    spoil(numbers)
    with pytest.raises(TypeCheckError, match=message):
        typed(numbers)


@pytest.mark.whole
def test_a_new_kind_of_file_is_one_folder_and_one_entry(tmp_path, llama):
    project, folder = clone(tmp_path / "clone"), tiny.save(tmp_path / "npz")
    project.environment["PYTHONPATH"] = str(project.folder)
    np.savez(folder / "model.npz", **safetensors.numpy.load_file(folder / "model.safetensors"))
    (folder / "model.safetensors").unlink()
    assert "no weights that are read here" in project.command("compare", llama, folder, status=2).stderr

    project.write("innerproduct/formats/npz/__init__.py", NPZ)
    with (project.folder / "innerproduct/formats/registry.py").open("a") as registry:
        registry.write("from innerproduct.formats.npz import Npz\nCONTAINERS += (Npz(),)\n")
    assert project.command("compare", llama, folder).stdout.startswith("Identical")
