"""A user's step cannot change what another measures, and its result is kept only while all that it read is."""

import os
import shutil
import sqlite3
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors import numpy as safetensors

from innerproduct.pipeline import cache
from innerproduct.pipeline.depfile import LIBRARIES, Depfile, Recorder
from innerproduct.pipeline.keys import files_named_in
from innerproduct.results.outcome import Outcome
from tests.support.project import Project

HEAD = "import os, random\nfrom pathlib import Path\nimport numpy\nfrom innerproduct.step import Result\n"
VANDAL = """
import torch

def measure(model, architecture, prompt):
    model.read_out(model.tokens.encode(prompt, "prompt")).h.zero_()
    model.table.data.mul_(2)
    model.module.get_output_embeddings().register_forward_hook(lambda _, __, scores: -scores)
    architecture.anatomy.blocks.clear()
    torch.set_default_dtype(torch.float64)
    torch.nn.functional.silu = torch.tanh
    os.chdir("/")
    {}
"""
WITNESS = """
def measure(model, prompt):
    return Result({"score": model.scores(model.tokens.encode(prompt, "prompt")).max()})
"""
DRAWING = """
import torch

def measure({}):
    drawn = [random.random(), random.Random().random(), numpy.random.rand(), numpy.random.default_rng().random()]
    return Result({{"drawn": [*drawn, torch.rand(()), hash("text")], "threads": torch.get_num_threads()}})
"""
STEPS = {
    "a_raising": VANDAL.format("raise RuntimeError('too late')"),
    "b_returning": VANDAL.format("return Result({})"),
    "a_patching": "def measure():\n    numpy.dot = numpy.ndarray = Result.__init__ = None\n    raise ValueError",
    "witness": WITNESS,
    "drawing": DRAWING.format("model"),
    "drawing_again": DRAWING.format(""),
    "notes": "def measure():\n    return Result({'text': [n.read_text() for n in sorted(Path('notes').glob('*'))]})",
    "shelling": "def measure():\n    return Result({'text': os.popen('cat notes/*').read()})",
}


@pytest.mark.whole
def test_own_steps_in_a_whole_run(built, llama, tmp_path):
    project = Project(tmp_path / "own").without_presentation()
    listed = ["a_raising", "b_returning", "dot", "drawing", "rank", "witness", "work"]
    project.configure(models=[{"name": "tiny", "path": str(llama), "steps": listed}])
    project.write("notes/a.txt", "first")
    project.write("steps/secrets.env", "TOKEN=1")
    for name, text in STEPS.items():
        project.write(f"steps/{name}.py", HEAD + text)
    said = project.run(status=1).stderr
    model, clean = project.numbers["models"]["tiny"], built.numbers["models"]["tiny"]
    assert model["a_raising"] == {"failed": "RuntimeError: too late"} and model["b_returning"] == {}
    assert all(model[step] == clean[step] for step in ("dot", "rank", "work"))
    assert model["witness"]["score"] == pytest.approx(clean["rank"]["top"][0]["score"])
    assert model["flip"] == {"skipped": "it is not among the steps that the model lists"}
    foundations = project.numbers["foundations"]
    assert foundations.items() > built.numbers["foundations"].items()
    assert model["drawing"] == foundations["drawing_again"] and model["drawing"]["threads"] == 1
    assert "shelling started a process, so the next run does it again" in said

    project.write("notes/b.txt", "second")
    shutil.rmtree(project.results / ".cache" / "drawing_again")
    again = project.run(status=1)
    assert {job for job in again.jobs if " " not in job} == {
        "notes",
        "shelling",
        "a_patching",
        "drawing_again",
        "collect",
    }
    assert again.measured == {"tiny: a_raising"}
    assert project.numbers["foundations"]["notes"] == {"text": ["first", "second"]}
    assert project.numbers["foundations"]["drawing_again"] == model["drawing"]


def write(name, text="1"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def recorded(read, named=()):
    recorder = Recorder()
    with recorder.recording(named):
        read()
    return recorder.depfile


def tensors(value):
    safetensors.save_file({"a": np.array([value])}, "data/a.safetensors")


def query(statement):
    with sqlite3.connect("data/a.db") as database:
        return database.execute(statement).fetchall()


def link(folder):
    Path("data/latest").unlink(missing_ok=True)
    Path("data/latest").symlink_to(folder)


READS = {
    "a file": (lambda: Path("data/a.txt").read_text(), lambda: write("data/a.txt", "2")),
    "an absolute path": (lambda: Path("data/a.txt").resolve().read_bytes(), lambda: write("data/a.txt", "2")),
    "a link to a folder": (lambda: Path("data/latest").resolve(), lambda: link(".")),
    "a file's time": (lambda: Path("data/deep/a.txt").stat().st_mtime, lambda: os.utime("data/deep/a.txt", (1, 1))),
    "a variable": (lambda: os.environ.get("OWN_STEPS_BLOCK"), lambda: os.environ.update(OWN_STEPS_BLOCK="2")),
    "pandas": (lambda: pd.read_csv("data/a.txt"), lambda: write("data/a.txt", "2")),
    "a glob": (lambda: list(Path("data").glob("*.txt")), lambda: write("data/b.txt")),
    "a walk": (lambda: list(os.walk("data")), lambda: write("data/deep/b.txt")),
    "a folder that is absent": (lambda: list(Path("later").glob("*")), lambda: write("later/b.txt")),
    "a file that is absent": (lambda: Path("data/b.txt").exists(), lambda: write("data/b.txt")),
    "a size": (lambda: [entry.stat() for entry in os.scandir("data")], lambda: write("data/a.txt", "22")),
    "a deletion": (lambda: Path("data/a.txt").read_text(), lambda: Path("data/a.txt").unlink()),
    "after chdir": (lambda: (os.chdir("data"), Path("a.txt").read_text()), lambda: write("data/a.txt", "2")),
    "safetensors": (lambda: safetensors.load_file("data/a.safetensors"), lambda: tensors(2)),
    "sqlite": (lambda: query("select * from a"), lambda: query("insert into a values (1)")),
}


@pytest.mark.parametrize(("read", "change"), READS.values(), ids=READS)
def test_a_change_to_what_was_read_is_seen_and_no_other(read, change, monkeypatch):
    monkeypatch.setenv("OWN_STEPS_BLOCK", "1")
    write("data/a.txt")
    write("data/deep/a.txt")
    link("deep")
    tensors(1)
    query("create table a (b)")
    depfile = recorded(read)
    write("unrelated/a.txt")
    Path("data/a.txt").touch()
    assert depfile.is_fresh()
    change()
    assert not depfile.is_fresh()


def test_what_a_step_only_writes_does_not_count_and_what_it_names_does():
    def work():
        with Path("log.txt").open("a") as log, tempfile.TemporaryDirectory() as scratch:
            log.write("ran")
            write(f"{scratch}/a.txt")
            assert [file.read_text() for file in Path(scratch).iterdir()] == ["1"]

    write("log.txt")
    write("native.h5")
    depfile = recorded(work, named=[Path("log.txt"), Path("native.h5")])
    write("log.txt", "more")
    assert depfile.is_fresh() and depfile.opened == []
    write("native.h5", "2")
    assert not depfile.is_fresh()


@pytest.mark.parametrize(
    "work",
    [lambda: subprocess.run(["true"], check=True), lambda: write("a.txt", Path("a.txt").read_text() + "1")],
    ids=["a process", "its own input rewritten"],
)
def test_what_cannot_be_vouched_for_is_not_cached(work):
    write("a.txt")
    assert not recorded(work).is_fresh()


def test_what_a_library_reads_as_it_loads_is_not_the_users(tmp_path, monkeypatch):
    write("site/library.py", "import os\nos.system('true')\nopen('zone').close()")
    write("zone")
    write("mine")
    monkeypatch.syspath_prepend(tmp_path / "site")
    monkeypatch.setattr("innerproduct.pipeline.depfile.LIBRARIES", (*LIBRARIES, f"{tmp_path}/site/"))
    depfile = recorded(lambda: (__import__("library"), Path("mine").read_text()))
    assert depfile.opened == ["mine"] and depfile.is_fresh()
    write("site/library.py", "# upgraded")
    assert not depfile.is_fresh()


def test_a_stale_key_is_passed_over_and_comes_back_with_its_files():
    write("a.txt")
    cache.store(cache.entry_path("own", "abc"), Outcome({"a": 1}))
    assert cache.usable_key("own", "abc", needs_depfile=True) != "abc"
    recorded(Path("a.txt").read_text).save("abc")
    assert cache.usable_key("own", "abc", needs_depfile=True) == "abc" and Depfile.load("abc").opened == ["a.txt"]
    write("a.txt", "2")
    assert cache.usable_key("own", "abc", needs_depfile=True) != "abc"
    write("a.txt")
    assert cache.usable_key("own", "abc", needs_depfile=True) == "abc"
    write("a.txt", "2")
    Path(cache.entry_path("own", "abc")).unlink()  # or the report of the old result would pass for the new one's
    assert cache.usable_key("own", "abc", needs_depfile=True) != "abc"


def test_a_file_that_a_query_names_is_watched():
    write("data/a.db")
    write("step.py", """QUERY = "attach 'data/a.db' as a\"""")
    assert files_named_in([Path("step.py")]) == {Path("data/a.db")}
