"""`innerproduct compare`, and comparisons in a run."""

import csv
import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from innerproduct import cli
from tests.support import gguf_files, tiny
from tests.support.plants import DOWN, OUT, Checkpoint, rounded


def altered(llama, folder, pattern, how):
    checkpoint = Checkpoint.read(llama)
    checkpoint.change(pattern, 1, how)
    return checkpoint.save(folder)


@pytest.fixture
def command(monkeypatch, capsys, tmp_path_factory):
    text = tmp_path_factory.mktemp("text") / "text.txt"
    text.write_bytes(b"\xef\xbb\xbf" + tiny.TEXT.encode())

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["innerproduct", "compare", "--text", *map(str, (text, *arguments))])
        capsys.readouterr()
        return cli.main(), *capsys.readouterr()

    return run


def test_exit_statuses_and_json(command, llama, tmp_path_factory):
    coarse = altered(llama, tmp_path_factory.mktemp("models") / "q4", DOWN, lambda w: rounded(w, 4))
    status, out, _ = command(llama, coarse, "--json")
    found = json.loads(out)
    assert (status, found["verdict"], found["faults"]) == (0, "quantised", [])
    assert found["effect"]["tokens"] == len(tiny.tokenizer()(tiny.TEXT)["input_ids"]) - 1
    status, out, err = command(llama, coarse, "--allow", "rounding")
    assert (status, out.splitlines()[0]) == (1, found["sentence"]) and "--allow is rounding" in err
    assert command(llama, coarse, "--max-kl", found["effect"]["kl_mean"] / 2)[0] == 1
    assert not list(Path().iterdir())


def test_what_cannot_be_compared_exits_2_and_prints_no_json(command, llama):
    Path("empty.txt").touch()
    Path("mine").mkdir()
    Path("mine/report.html").write_text("mine")
    for arguments, words in (
        (["./nowhere"], "'./nowhere' does not exist"),
        ([llama, "--text", "empty.txt"], "under two tokens"),
        ([llama, "--text", "absent.txt"], "absent.txt"),
        ([llama, "--report", "mine"], "already holds report.html"),
    ):
        status, out, err = command(llama, *arguments, "--json")
        assert (status, out) == (2, "") and words in err and "Traceback" not in err


def test_the_report_is_short_and_has_its_tables(command, llama, tmp_path):
    flipped = altered(llama, tmp_path / "flipped", OUT, torch.t)
    for _ in range(2):  # its own report is replaced
        status, out, _ = command(llama, flipped, "--report", "out", "--json")
    page = Path("out/report.html").read_text("utf-8")
    assert status == 1 and json.loads(out) == json.loads(Path("out/numbers.json").read_bytes())
    assert "o_proj is transposed" in page and "What was examined" in page and "dot product" not in page
    assert Path("out/report.pdf").read_bytes().startswith(b"%PDF")
    [table] = Path("out/comparisons").glob("*/flipped/positions.csv")
    first = next(csv.DictReader(table.read_text("utf-8").splitlines()))
    assert (first["token"], first["next"]) == ("The", " capital")


def test_importing_the_package_imports_no_torch():
    code = "import sys, innerproduct, innerproduct.cli.compare; innerproduct.compare; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_a_run_gives_every_verdict_worst_first(project, tmp_path):
    module = gguf_files.module("llama")
    original = tiny.save(tmp_path / "original", module)
    paths = {"original": original, "flipped": altered(original, tmp_path / "flipped", OUT, torch.t)}
    for kind in ("Q8_0", "Q4_0"):
        gguf_files.save(paths.setdefault(kind, tmp_path / f"{kind}.gguf"), module, kind=kind)
    paths["emptied"] = altered(original, tmp_path / "emptied", DOWN, lambda w: w[:0, 0])
    project.write("text.txt", tiny.TEXT)
    project.configure(
        models=[{"name": name, "path": str(path)} for name, path in paths.items()],
        compare=[["original", name] for name in ("Q8_0", "Q4_0", "flipped", "emptied")],
        compare_text="text.txt",
    )
    said = project.run(status=1).stderr  # one of the models does not load
    q8, _, flipped, emptied = comparisons = project.numbers["comparisons"]
    assert [one["verdict"] for one in comparisons] == ["quantised", "quantised", "faulty", "faulty"]
    assert emptied["effect"] is None and flipped["moved"]
    assert said.index(flipped["sentence"]) < said.index(q8["sentence"])
    assert project.prose.index("It is faulty") < project.prose.index("stored in fewer bits")
    assert "cannot see the faults of flipped and emptied" in project.prose
    assert "bits per weight" in (project.results / "across" / "compare" / "bits.svg").read_text()
