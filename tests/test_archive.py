"""Archives: what they hold, and what `verify` makes of them."""

import json
import shutil
import zipfile
from pathlib import Path

import pytest

from innerproduct.archive.compare import sort_numbers
from innerproduct.archive.create import pack
from innerproduct.archive.read import Archive
from innerproduct.base import limits
from innerproduct.base.errors import UserError
from tests.support import tiny
from tests.support.hub import MockHub
from tests.support.project import BIN, REPO, Project

TOKEN = "hf_" + "x" * 34
OWN_STEP = f'''"""{{home}}/notes {TOKEN}"""
import os
from pathlib import Path
from innerproduct.step import Result

DATA = Path(__file__).with_name("data.bin")

def measure(model, extra, table):
    Path(os.environ["MARK"]).touch()
    return Result({{{{"rows": len(model.table) + extra + int(Path(table).read_text()) - int(DATA.read_text())}}}})
'''


@pytest.fixture(scope="module")
def author(tmp_path_factory, built, llama):
    home, hub = tmp_path_factory.mktemp("home"), MockHub()
    project = built.copy_to(home / "article")
    project.environment |= {**hub.environment(home / "hub"), "HOME": str(home), "MARK": str(home / "mark")}
    hub.commit("lab/model", llama, "main")
    tiny.save(home / "tuned", tiny.module(seed=1))
    project.write("steps/own.py", OWN_STEP.format(home=home))
    project.write("mine.yaml", "model: base\nclaims: [{number: own.rows, published: 513}]")
    models = [
        {"name": "base", "repo": "lab/model"},
        {"name": "tuned", "path": str(home / "tuned")},
        {"name": "outline", "architecture": str(home / "tuned" / "config.json")},
        {"name": "gone", "repo": "lab/absent", "optional": True},
    ]
    project.write("steps/data.bin", "7")
    project.write("steps/exact.py", (REPO / "steps/exact.py").read_text().replace("x == y", "x != y"))
    project.write("table.txt", "7")
    project.write("chapters/review.md", "# Linked\n")
    (project.folder / "templates").mkdir()
    (project.folder / "templates/chapters").symlink_to("../chapters")
    inputs = {"extra": 1, "table": "table.txt"}
    claims = [str(project.folder / "mine.yaml")]
    project.configure(models=models, compare=[["base", "tuned"]], inputs=inputs, claims=claims).run("archive")
    [project.archive] = project.results.glob("*.zip")
    hub.commit("lab/model", home / "tuned", "main")  # the branch moves on
    yield project
    hub.close()


@pytest.fixture
def reviewer(author, tmp_path):
    project = Project(tmp_path / "reviewer")
    project.environment = {**author.environment, "HF_HUB_CACHE": str(tmp_path / "hub"), "MARK": str(tmp_path / "mark")}
    return project


def contents(archive):
    with zipfile.ZipFile(archive) as opened:
        return {name: opened.read(name) for name in opened.namelist()}


def test_what_it_holds_and_what_it_does_not(author):
    files = contents(author.archive)
    assert {
        *("results/report.pdf", "results/numbers.json", "results/models/tuned/flip/flips.svg", "requirements.txt"),
        *("project/models.lock", "project/claims/1/mine.yaml", "project/steps/own.py", "source/steps/flip.py"),
        *("project/steps/data.bin", "project/table.txt", "project/templates/chapters/review.md"),
    } <= files.keys()
    assert not [name for name in files if name.endswith((".safetensors", ".pyc")) or ".cache" in name]
    secrets = (TOKEN.encode(), author.environment["HOME"].encode())
    assert not [name for name, content in files.items() if any(secret in content for secret in secrets)]
    assert b"\ntorch==2.13.0" in files["requirements.txt"]


def test_the_same_results_give_the_same_bytes_and_nothing_is_overwritten(author, tmp_path):
    project = author.copy_to(tmp_path / "elsewhere")
    (project.results / author.archive.name).write_bytes(b"someone else's")
    project.run("archive")
    assert (project.results / author.archive.name).read_bytes() == b"someone else's"
    assert (project.results / f"{author.archive.stem}-2.zip").read_bytes() == author.archive.read_bytes()


@pytest.mark.long
def test_it_is_a_valid_workflow_ro_crate(author, reviewer):
    # The validator would fetch the RO-Crate context, which the rocrate package carries.
    script = Path(__file__).with_name("support") / "validate_crate.py"
    shutil.unpack_archive(author.archive, reviewer.folder / "crate")
    reviewer.call(BIN / "python", script, "crate")
    metadata = reviewer.folder / "crate" / "ro-crate-metadata.json"
    metadata.write_text(metadata.read_text().replace('"SoftwareSourceCode"', '"Thing"'))
    reviewer.call(BIN / "python", script, "crate", status=1)


def test_verify_names_each_edited_missing_and_extra_file(author, reviewer):
    assert "match their checksums" in reviewer.command("verify", author.archive).stdout
    files = contents(author.archive)
    files["results/numbers.json"] += b" "
    files["results/extra.txt"] = files.pop("results/report.pdf")
    (reviewer.folder / "edited.zip").write_bytes(pack(files))
    assert reviewer.command("verify", "edited.zip", "--rerun", status=1).stdout.splitlines()[:3] == [
        *("extra: results/extra.txt", "edited: results/numbers.json", "missing: results/report.pdf")
    ]


def test_an_unpacked_folder_and_a_new_zip_of_it_hold_the_same(author):
    shutil.unpack_archive(author.archive, "sent/paper")
    for litter in ("paper/.DS_Store", "paper/results/._numbers.json", "__MACOSX/paper/._README.md"):
        Path("sent", litter).parent.mkdir(parents=True, exist_ok=True)
        Path("sent", litter).write_bytes(b"litter")
    for path in ("sent/paper", "sent", shutil.make_archive("again", "zip", "sent")):
        opened = Archive(Path(path))
        assert opened.problems() == [] and opened.fingerprint == Archive(author.archive).fingerprint
    Path("sent/paper/results/claims.csv").write_text("")
    assert Archive(Path("sent")).problems() == [("edited", "results/claims.csv")]


def test_a_rerun_of_no_model_does_not_end_as_a_pass(brief):
    brief.run("archive")
    said = brief.command("verify", *brief.results.glob("*.zip"), "--rerun")
    assert said.stdout.splitlines()[-1].startswith("Not verified: no model was re-run")
    assert "could not be fetched" not in said.stderr


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_small_number_is_held_to_its_own_size(dtype):
    def numbers(small, term):
        rank = {"top": [{"probability": 0.9}, {"probability": small}], "own": small, "terms": [30.0, term]}
        return {"models": {"m": {"source": {"dtype": dtype}, "rank": rank}}, "foundations": {}, "comparisons": []}

    old = numbers(1.6e-5, 1e-5)
    assert len(sort_numbers(old, numbers(1.601e-5, -1e-4)).rounding) == 3
    assert len(sort_numbers(old, numbers(1.6e-3, 1e-5)).different) == 2


def test_the_names_of_an_own_step_earn_no_leniency():
    def numbers(value):
        steps = {"source": {"dtype": "float32"}, "dot": {"gap": value}, "chat": {"gap": value, "error": value / 1e4}}
        return {"models": {"m": steps}, "foundations": {}, "comparisons": []}

    outcome = sort_numbers(numbers(0.66), numbers(0.2), {"chat"})
    assert [row[0] for row in outcome.different] == ["models.m.chat.gap", "models.m.chat.error"]


def test_striking_a_file_from_the_checksums_does_not_hide_its_loss(author):
    files = contents(author.archive)
    del files["results/claims.csv"]
    files["SHA256SUMS"] = b"".join(one for one in files["SHA256SUMS"].splitlines(True) if b"claims.csv" not in one)
    Path("edited.zip").write_bytes(pack(files))
    assert Archive(Path("edited.zip")).problems() == [("missing", "results/claims.csv")]


@pytest.mark.parametrize("name", ["../outside", "/outside", "project/../../outside", "C:\\outside", "large"])
def test_unsafe_entries_are_refused(name, monkeypatch):
    monkeypatch.setattr(limits, "ARCHIVE_BYTES", 1000)
    Path("unsafe.zip").write_bytes(pack({"SHA256SUMS": b"", name: bytes(2000 if name == "large" else 1)}))
    with pytest.raises(UserError, match="is refused"):
        Archive(Path("unsafe.zip"))


def test_a_rerun_elsewhere_uses_the_archived_commit_and_none_of_the_archived_code(author, reviewer):
    said = reviewer.command("verify", author.archive, "--rerun").stdout
    assert "Not re-run: the model tuned" in said and "Not re-run: the steps exact, own, pairs, " in said
    assert said.endswith(" identical, 0 within rounding, 0 different\n")
    assert not Path(reviewer.environment["MARK"]).exists() and not list(reviewer.folder.iterdir())


@pytest.mark.long
def test_a_rerun_with_the_folder_and_the_archives_own_code(author, reviewer, llama):
    options = ("verify", author.archive, "--rerun", "--trust-archive", "--model-path")
    assert "hash of model.safetensors differs" in reviewer.command(*options, f"tuned={llama}", status=1).refusal()
    said = reviewer.command(*options, "tuned=~/tuned", "--keep", "again").stdout
    assert "Not re-run: the model tuned" not in said and said.endswith(" 0 within rounding, 0 different\n")
    assert Path(reviewer.environment["MARK"]).exists()
    assert Project(reviewer.folder / "again" / "project").numbers["comparisons"] == author.numbers["comparisons"]


def test_numbers_are_sorted_three_ways(author):
    new = json.loads(json.dumps(author.numbers))
    base = new["models"]["base"]
    base["dot"]["score"] += 1e-5
    base["rank"]["top"][0]["score"] += 0.1
    base["flip"]["kept_top"] += 1
    base["rows"]["verdict"] = "different"
    outcome = sort_numbers(author.numbers, new)
    assert [name for name, _, _ in outcome.rounding] == ["models.base.dot.score"]
    assert {name.removeprefix("models.base.") for name, _, _ in outcome.different} == {
        *("rank.top[0].score", "flip.kept_top", "rows.verdict")
    }
