"""Archives: what they hold, and what `verify` makes of them."""

import copy
import json
import shutil
import zipfile
from pathlib import Path

import pytest

from innerproduct.archive.audit import Audit
from innerproduct.archive.create import pack
from innerproduct.archive.description import CHECKSUMS, CRATE, NUMBERS
from innerproduct.archive.read import Archive
from innerproduct.archive.rerun import Options, Rerun
from innerproduct.base import limits
from innerproduct.base.errors import UserError
from innerproduct.base.files import sha256
from innerproduct.cli.verify import conclude
from tests.support import tiny
from tests.support.hub import MockHub
from tests.support.project import REPO, Project

TOKEN, PRIVATE = "hf_" + "x" * 34, "not for strangers"
OWN_STEP = f"""# {TOKEN}
import os
from pathlib import Path
from innerproduct.step import Result

DATA = Path(__file__).with_name("data.bin")

def measure(model, table, topic, shelf, words=7):
    Path(os.environ["MARK"]).touch()
    read = [DATA, Path(table), *Path("notes").glob("*.txt"), *Path(shelf).glob("*.txt")]
    return Result({{"rows": len(model.table) + words + sum(int(file.read_text()) for file in read), "topic": topic}})
"""
STEPS = ["checkpoint", "dot", "own", "pairs", "rank"]


@pytest.fixture(scope="module")
def author(tmp_path_factory, built, llama):
    home, hub = tmp_path_factory.mktemp("home"), MockHub()
    project = built.copy_to(home / "article")
    project.environment |= {**hub.environment(home / "hub"), "HOME": str(home), "MARK": str(home / "mark")}
    hub.commit("lab/model", llama, "main")
    tiny.save(home / "tuned", tiny.module(seed=1))
    score = built.numbers["models"]["tiny"]["dot"]["score"]
    files = {
        "steps/own.py": OWN_STEP,
        "steps/exact.py": (REPO / "steps/exact.py").read_text() + "# Edited\n",
        "mine.yaml": f"model: base\nclaims: [{{id: score, number: dot.score, published: '{score:.5f}'}}]",
        "draft.md": f"This is {PRIVATE}.\n\nIt has 523<!-- base: own.rows --> rows, which is {PRIVATE}.\n",
        "chapters/review.md": "# Linked\n",
        **dict.fromkeys(["steps/data.bin", "table.txt", "notes/a.txt", "../shelf/a.txt"], "1"),
        **dict.fromkeys(["steps/secrets.env", "steps/unused.py", "templates/unused.md"], f"# {PRIVATE}"),
        **dict.fromkeys(["notes/b.md", "drafts/a.txt", "../shelf/b.md", "../outside/a.txt"], PRIVATE),
    }
    for name, text in files.items():
        project.write(name, text)
    (project.folder / "templates/chapters").symlink_to("../chapters")
    (project.folder / "steps/linked").symlink_to(home / "outside")
    project.configure(
        models=[
            {"name": "base", "repo": "lab/model", "steps": STEPS},
            {"name": "tuned", "path": str(home / "tuned"), "steps": STEPS},
            {"name": "outline", "architecture": str(home / "tuned" / "config.json"), "steps": ["work"]},
            {"name": "gone", "repo": "lab/absent", "optional": True},
        ],
        compare=[["base", "tuned"]],
        inputs={"table": "table.txt", "topic": "drafts", "shelf": str(home / "shelf"), "pairs": [[" big", str(home)]]},
        claims=[str(project.folder / "mine.yaml"), "draft.md"],
        published_claims=False,
        export={"Score": {"model": "tuned", "number": "dot.score"}},
        report={"chapters": ["scores", "compare", "more", "review"], "author": "A group"},
    )
    project.said = project.run("archive").stderr
    [project.archive] = project.results.glob("*.zip")
    hub.commit("lab/model", home / "tuned", "main")  # the branch moves on
    yield project
    hub.close()


@pytest.fixture
def reviewer(author, tmp_path):
    project = Project(tmp_path / "reviewer")
    project.environment = {**author.environment, "HF_HUB_CACHE": str(tmp_path / "hub"), "MARK": str(tmp_path / "mark")}
    return project


@pytest.fixture(scope="module")
def untrusting(author, tmp_path_factory):
    """A re-run with no option."""
    project = Project(tmp_path_factory.mktemp("untrusting"))
    project.environment = author.environment | {
        "HF_HUB_CACHE": str(project.folder / "hub"),
        "MARK": str(project.folder / "mark"),
    }
    project.said = project.command("verify", author.archive, "--rerun", "--keep", "again", status=2).stdout
    return project


def contents(archive):
    with zipfile.ZipFile(archive) as opened:
        return {name: opened.read(name) for name in opened.namelist()}


def sealed(files):
    """With its checksums made again."""
    crate = json.loads(files[CRATE])
    crate["@graph"] = [{"@id": name, "sha256": sha256(files[name])} for name in files.keys() - {CRATE, CHECKSUMS}]
    files = files | {CRATE: json.dumps(crate).encode()}
    listed = "".join(f"{sha256(files[name])}  {name}\n" for name in files if name != CHECKSUMS)
    Path("sealed.zip").write_bytes(pack(files | {CHECKSUMS: listed.encode()}))
    return Path("sealed.zip").absolute()


def test_it_holds_what_the_run_read_and_no_other_file(author):
    files = contents(author.archive)
    own = {name.removeprefix("project/") for name in files if name.startswith("project/")}
    [moved] = (name for name in own if name.startswith("inputs/"))
    assert moved.endswith("/shelf/a.txt") and own - {moved} == {
        *("config.yaml", "models.lock", "architectures/outline.json", "claims/1/mine.yaml", "claims/2/draft.md"),
        *(
            "steps/own.py",
            "steps/exact.py",
            "steps/data.bin",
            "table.txt",
            "notes/a.txt",
            "templates/chapters/review.md",
        ),
    }
    assert {"results/report.pdf", "results/models/tuned/rank/top.csv", "source/pyproject.toml"} <= files.keys()
    assert not [name for name, content in files.items() if TOKEN.encode() in content or PRIVATE.encode() in content]
    assert not [name for name in files if name.endswith((".safetensors", ".pyc")) or ".cache" in name]
    assert b"/tuned\n" in files["project/config.yaml"] and b"home0/tuned" not in files["project/config.yaml"]


def test_making_it_lists_the_authors_files(author):
    listed = [line.split()[0] for line in author.said.splitlines() if line.startswith("  ")]
    assert {"draft.md", "mine.yaml", "notes/a.txt", "steps/own.py", "templates/chapters/review.md"} <= set(listed)
    assert len(listed) == 10 and "draft.md (its claims, without the prose)" in author.said


def test_the_same_results_give_the_same_bytes_and_nothing_is_overwritten(author):
    original = author.archive.read_bytes()
    author.archive.write_bytes(b"someone else's")
    try:
        author.run("archive")
        assert author.archive.read_bytes() == b"someone else's"
    finally:
        author.archive.write_bytes(original)
    assert (author.results / f"{author.archive.stem}-2.zip").read_bytes() == original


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
    for litter in (
        "paper/.DS_Store",
        "paper/results/._numbers.json",
        "__MACOSX/paper/._README.md",
        "paper/.reproduce/a",
    ):
        Path("sent", litter).parent.mkdir(parents=True, exist_ok=True)
        Path("sent", litter).write_bytes(b"litter")
    for path in ("sent/paper", "sent", shutil.make_archive("again", "zip", "sent")):
        opened = Archive(Path(path))
        assert opened.problems() == [] and opened.fingerprint == Archive(author.archive).fingerprint
    Path("sent/paper/results/claims.csv").write_text("")
    assert Archive(Path("sent")).problems() == [("edited", "results/claims.csv")]


def test_striking_a_file_from_the_checksums_does_not_hide_its_loss(author):
    files = contents(author.archive)
    del files["results/claims.csv"]
    files[CHECKSUMS] = b"".join(line for line in files[CHECKSUMS].splitlines(True) if b"claims.csv" not in line)
    Path("edited.zip").write_bytes(pack(files))
    assert Archive(Path("edited.zip")).problems() == [("missing", "results/claims.csv")]


@pytest.mark.parametrize("name", ["../outside", "/outside", "project/../../outside", "C:\\outside", "large"])
def test_unsafe_entries_are_refused(name, monkeypatch):
    monkeypatch.setattr(limits, "ARCHIVE_BYTES", 1000)
    Path("unsafe.zip").write_bytes(pack({"SHA256SUMS": b"", name: bytes(2000 if name == "large" else 1)}))
    with pytest.raises(UserError, match="is refused"):
        Archive(Path("unsafe.zip"))


def test_a_rerun_uses_the_archived_commit_and_none_of_the_archived_code_and_names_the_rest(untrusting):
    named = [line for line in untrusting.said.splitlines() if line.startswith("Not re-run: ")]
    for part in (
        "the model tuned",
        "the step own",
        "the step exact",
        "of tuned with base",
        "report.html",
    ):
        assert any(part in line for line in named), part
    assert "gone" not in untrusting.said and untrusting.said.endswith(" identical, 0 within rounding, 0 different\n")
    assert not Path(untrusting.environment["MARK"]).exists()


@pytest.fixture
def audit(author, untrusting, tmp_path):
    """Of the archive against that re-run, once `edit` has changed the archived numbers and the new ones."""

    def edited(edit):
        again, files = Project(untrusting.folder / "again/project"), contents(author.archive)
        old, new = json.loads(files[NUMBERS]), again.numbers
        edit(old, new)
        rerun = Rerun(Archive(sealed(files | {NUMBERS: json.dumps(old).encode()})), tmp_path / "again", Options())
        shutil.copytree(again.results, tmp_path / "again/project/results")
        return Audit(rerun, new)

    return edited


def different(audit):
    return [change.name for change in audit.tally.different]


def test_allow_partial_accepts_a_part(audit):
    partial = audit(lambda old, new: None)
    assert (conclude(partial, allow_partial=False), conclude(partial, allow_partial=True)) == (2, 0)


def test_a_rerun_of_no_model_is_never_a_pass(audit, capsys):
    assert conclude(audit(lambda old, new: new["models"]["base"].update(status="unavailable")), allow_partial=True) == 2
    assert capsys.readouterr().out.startswith("Not verified: no model was re-run")


def test_a_step_that_fails_here_is_no_pass_and_no_difference(audit):
    failing = audit(lambda old, new: new["models"]["base"].update(rank={"failed": "out of memory"}))
    assert failing.tally.unchecked["it failed: out of memory"] == ["models.base.rank"] and not different(failing)


def test_a_change_of_a_claims_verdict_is_never_within_rounding(audit):
    def on_another_machine(old, new):
        new["provenance"]["threads"] += 1
        new["models"]["base"]["dot"]["score"] += 1e-4

    moved = audit(on_another_machine)
    assert [change.name for change in moved.tally.rounding] == ["models.base.dot.score"]
    assert different(moved) == ["claims[id=score].verdict"] and conclude(moved, allow_partial=True) == 1


FORGERIES = {
    "models.invented": lambda numbers: numbers["models"].update(invented=copy.deepcopy(numbers["models"]["base"])),
    "models.bare": lambda numbers: numbers["models"].update(bare={"rank": {}}),
    "models.outline": lambda numbers: numbers["models"].pop("outline"),
    "models.base.invented": lambda numbers: numbers["models"]["base"].update(invented={"lead": 9.0}),
    "models.gone.rank": lambda numbers: numbers["models"]["gone"].update(rank=numbers["models"]["base"]["rank"]),
    "models.base.source.commit": lambda numbers: numbers["models"]["base"]["source"].update(commit="0" * 40),
    "the length of models.base.rank.top": lambda numbers: numbers["models"]["base"]["rank"]["top"].pop(),
    "inputs.prompt, against the config": lambda numbers: numbers["inputs"].update(prompt="Another"),
    "tally.reproduced": lambda numbers: numbers["tally"].update(reproduced=100),
}


@pytest.mark.parametrize("name", FORGERIES)
def test_numbers_that_the_config_does_not_give_are_different(audit, name):
    assert different(audit(lambda old, new: FORGERIES[name](old))) == [name]


def test_wrong_weights_cannot_be_rerun(author, reviewer, llama):
    refused = reviewer.command("verify", author.archive, "--rerun", "--model-path", f"tuned={llama}", status=2)
    assert "hash of model.safetensors differs" in refused.refusal()


def test_a_whole_rerun_finds_each_file_that_was_edited_and_nothing_else(author, reviewer):
    files = contents(author.archive)
    edits = {
        "README.md": (b"2 reproduced", b"3 reproduced"),
        "results/numbers.tex": (b"Score}{", b"Score}{1"),
        "results/report.html": (b"Linked", b"Proven"),
        "results/report.pdf": (b"%%EOF", b"%%EOF "),
        "results/foundations/cosines/histograms.svg": (b"<svg", b"<svg "),
        "results/models/tuned/rank/top.csv": (b'"probability"\n"', b'"probability"\n"!'),
    }
    files |= {name: files[name].replace(*edit) for name, edit in edits.items()} | {"results/invented.csv": b"a\n1\n"}
    options = ("--rerun", "--trust-archive", "--model-path", "tuned=~/tuned")
    said = reviewer.command("verify", sealed(files), *options, status=1).stdout
    found = [line.split(": ")[1].partition("[")[0] for line in said.splitlines() if line.startswith("different: ")]
    assert set(found) == {*edits, "results/invented.csv"} and "Not re-run" not in said, said
    assert Path(reviewer.environment["MARK"]).exists() and not list(reviewer.folder.iterdir())
