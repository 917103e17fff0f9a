"""The worked example of docs/customising.md, taken from that page and run."""

import re

import pytest
import torch
import yaml
from safetensors.torch import load_file

from innerproduct.claims.export import export_files
from tests.support import tiny
from tests.support.project import EXAMPLE_FILE, REPO, Project


@pytest.mark.whole
def test_the_worked_example(tmp_path, llama):
    Project(tmp_path).command("init", "article")
    project = Project(tmp_path / "article")
    assert "already exists" in project.command("init", status=1).refusal()
    assert yaml.safe_load((project.folder / "config.yaml").read_text())["models"]

    files = dict(EXAMPLE_FILE.findall((REPO / "docs" / "customising.md").read_text()))
    assert files.keys() == {
        "config.yaml",
        "steps/lengths.py",
        "steps/plots/lengths.py",
        "templates/sections/lengths.md",
    }
    files["config.yaml"] = files["config.yaml"].replace("repo: HuggingFaceTB/SmolLM2-135M", f"path: {llama}")
    for name, text in {**files, "templates/chapters/review.md": "# My own ending\n"}.items():
        project.write(name, text)
    project.command("run")

    lengths = load_file(llama / "model.safetensors")["model.embed_tokens.weight"].norm(dim=1)
    longest = int(torch.argmax(lengths[: len(tiny.tokenizer())]))
    top = project.numbers["models"]["smollm2"]["lengths"]["longest"][0]
    assert (top["id"], top["length"]) == (longest, pytest.approx(float(lengths[longest])))
    for text in ("Long rows", "Your name", "My own ending", f"with a length of {lengths[longest]:.2f}"):
        assert text in project.prose
    assert 'id="sizes-and-sides"' not in project.html and "Check yourself" not in project.prose
    assert {path.name for path in (project.results / "models/smollm2/lengths").iterdir()} == {
        "longest.csv",
        "histogram.svg",
        "histogram.png",
    }
    assert f"\\newcommand{{\\LongestRow}}{{{lengths[longest]:.2f}}}" in (project.results / "numbers.tex").read_text()
    assert yaml.safe_load((project.results / "_variables.yml").read_text())["LongestRow"] == f"{lengths[longest]:.2f}"


def test_exports_are_escaped_and_a_missing_number_is_marked():
    numbers = {"share": 0.952, "token": "$_\\{", "score": -1.5, "step": {"skipped": "no weights"}}
    exports = {"Share": {"number": "share", "format": ".1%"}, "Token": {"number": "token"}}
    files = export_files({**exports, "Score": {"number": "score"}, "Gone": {"number": "step.value"}}, numbers)
    assert re.findall(r"\}\{(.*)\}\n", files["numbers.tex"].decode()) == [
        *(r"95.2\%", r"\$\_\textbackslash{}\{", r"\ensuremath{-}1.5", "??")
    ]
    assert yaml.safe_load(files["_variables.yml"])["Token"] == r"\$\_\\\{"
