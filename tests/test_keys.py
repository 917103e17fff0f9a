"""What a key sees, and what happens when a file changes under a job. These plan in this process, and run no job."""

import os
import shutil
import sys
from pathlib import Path

import pytest
import yaml

from innerproduct.base.errors import UserError
from innerproduct.base.files import files_under
from innerproduct.base.hashes import MEMO, Hashes, check_unchanged
from innerproduct.base.paths import PACKAGE, PUBLISHED_CLAIMS, ROOT
from innerproduct.cli.prune import prune
from innerproduct.config.settings import load_config
from innerproduct.pipeline import cache
from innerproduct.pipeline.setup import Setup
from innerproduct.results.outcome import Outcome

MEASURE = "\ndef measure(table=None):\n    pass\n"


def write(name, text=""):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def plan(**settings):
    write("config.yaml", yaml.safe_dump({"models": [{"name": "m", "architecture": "Gemma-2-2B"}], **settings}))
    return Setup(load_config()).plan(writes=True)


def due_after_editing(name, **settings):
    before = plan(**settings)
    write(name, Path(name).read_text() + "\n# edited\n")
    return {job.title for key, job in plan(**settings).jobs.items() if key not in before.jobs}


@pytest.mark.parametrize(
    ("statement", "files"),
    [
        ("from .lib import x", {"steps/lib/__init__.py": ""}),
        ("from .lib.part import x", {"steps/lib/__init__.py": "", "steps/lib/part.py": ""}),
        ("from .pkg.outer import x", {"steps/pkg/inner.py": "", "steps/pkg/outer.py": "from . import inner"}),
        ("from .pkg.outer import x", {"steps/helper.py": "", "steps/pkg/outer.py": "from ..helper import x"}),
        ("from . \\\n    import \\\n    helper", {"steps/helper.py": ""}),
        ("if True: import os; from steps.helper import x", {"steps/helper.py": ""}),
        ("import importlib", {"steps/plots/own.py": ""}),
        ("exec(open('steps/helper.py').read())", {"steps/helper.py": ""}),
        ("import beside", {"beside.py": ""}),
        ("", {"steps/data/table.bin": "1"}),
    ],
)
def test_an_edit_is_seen_by_the_step_that_can_read_it_and_by_no_other(statement, files):
    for name, text in {**files, "steps/own.py": statement + MEASURE}.items():
        write(name, text)
    assert due_after_editing(next(iter(files))) == {"own", "collect", "judge the claims", "write the report"}


@pytest.mark.parametrize("value", ["data/a.csv", ["x", {"file": "data/a.csv"}], "data"])
def test_a_file_that_an_input_names(value):
    write("steps/own.py", MEASURE)
    write("data/a.csv")
    assert "own" in due_after_editing("data/a.csv", inputs={"table": value})


@pytest.mark.parametrize(
    ("statement", "follows"),
    [("import innerproduct", True), ("from innerproduct import compare", True), ("import innerproduct.step", False)],
)
def test_a_step_that_uses_the_packages_top_follows_all_of_the_package(statement, follows):
    write("steps/own.py", statement + MEASURE)
    [job] = [job for job in plan().jobs.values() if job.rule == "own"]
    assert (str(PACKAGE / "diff" / "api.py") in job.stamps) == follows


def test_the_users_code_runs_alone_and_last():
    write("steps/exact.py", (ROOT / "steps" / "exact.py").read_text() + "# mine")
    write("steps/early.py", "def measure(architecture): ...")
    jobs = [job for job in plan().jobs.values() if job.rule != "plot"]
    assert {job.rule for job in jobs if job.own_code} == {"exact", "early"}
    assert [job.rule for job in jobs if job.models][-1] == "early"


def test_the_key_holds_the_threads_that_are_used(llama):
    models = [{"name": "m", "path": str(llama)}]
    most, more = (plan(models=models, threads=threads) for threads in (1000, 1024))
    assert most.machine.threads == len(os.sched_getaffinity(0)) and most.numbers == more.numbers
    assert Setup(load_config()).plan(writes=False, local=False).machine.threads == 1024


def test_a_linked_folder_is_followed_and_a_loop_is_not():
    write("elsewhere/scores.md")
    Path("templates").mkdir()
    Path("templates/chapters").symlink_to("../elsewhere")
    Path("elsewhere/back").symlink_to("../templates")
    assert list(files_under(Path("templates"))) == ["chapters/scores.md"]
    assert due_after_editing("elsewhere/scores.md") == {"write the report"}


def test_the_same_claims_as_ones_own_are_judged_again():
    copies = sorted(map(str, shutil.copytree(PUBLISHED_CLAIMS, Path("claims")).glob("*.yaml")))
    assert plan().numbers != plan(claims=copies, published_claims=False).numbers


def test_a_hash_is_not_remembered_across_a_replacement_or_from_a_damaged_memo():
    def hashed():
        hashes = Hashes()
        found = hashes.sha256(Path("a"))
        hashes.save()
        return found, hashes.stamps

    write("a", "one")
    first, stamps = hashed()
    write(MEMO, MEMO.read_text().replace(first, "0" * 64))
    assert hashed()[0] == first
    times = Path("a").stat()
    write("a", "two")
    os.utime("a", ns=(times.st_atime_ns, times.st_mtime_ns))
    assert hashed()[0] != first
    with pytest.raises(UserError, match="a changed while it was in use"):
        check_unchanged(stamps)


@pytest.mark.parametrize(
    "damage",
    [lambda b: b.replace(b"12.5", b"12.6"), lambda b: b[:90] + bytes(9) + b[99:], lambda b: b[:-1], lambda b: b""],
    ids=["a digit", "NULs", "cut", "empty"],
)
def test_a_damaged_entry_is_never_read_and_is_made_again(damage):
    path = cache.entry_path("dot", "abc")
    cache.store(path, outcome := Outcome({"score": 12.5}, {"a.csv": b"1"}))
    assert cache.load(path) == outcome and cache.usable_key("dot", "abc") == "abc"
    Path(path).write_bytes(damage(Path(path).read_bytes()))
    assert cache.usable_key("dot", "abc") != "abc"
    with pytest.raises(UserError, match="damaged"):
        cache.load(path)


def test_prune_keeps_the_results_of_an_optional_model_that_is_absent(llama, monkeypatch):
    monkeypatch.setattr(sys.modules[prune.__module__], "claim_folder", lambda: None)
    folder = shutil.copytree(llama, Path("on a drive"))
    jobs = plan(models=[{"name": "m", "path": str(folder), "optional": True}]).jobs.values()
    for job in jobs:
        cache.store(job.path, Outcome())
    folder.rename("unplugged")
    prune([], dry_run=False)
    kept = {job.title for job in jobs if Path(job.path).exists()}
    assert {"m: flip", "plot models/m/flip", "loop"} <= kept and "write the report" not in kept
