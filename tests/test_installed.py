"""The wheel, the command's help, and Snakemake's own options."""

import re
import shutil
import sys
import sysconfig
import zipfile

import pytest

from innerproduct.archive.read import Archive
from innerproduct.cli import COMMANDS
from tests.support.project import BIN, REPO, Project

# Stands for Python. Its new environments borrow this one's libraries, but not its link to the repository.
BORROWING = f"""#!/bin/sh
[ "$2" = venv ] || exec "{sys.executable}" "$@"
for folder; do :; done
"{sys.executable}" "$@" --without-pip && cd "$folder"/lib/*/site-packages || exit
echo "{sysconfig.get_path("purelib")}" > libraries.pth
"""


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    file = tmp_path_factory.mktemp("bin") / "python"
    file.write_text(BORROWING)
    file.chmod(0o755)
    return file


@pytest.fixture(scope="module")
def from_wheel(tmp_path_factory, python, llama):
    tools = Project(tmp_path_factory.mktemp("wheel"))
    Project(REPO).call(BIN / "hatchling", "build", "--target", "wheel", "--directory", tools.folder / "dist")
    [wheel] = (tools.folder / "dist").iterdir()
    assert {name.partition("/")[0].partition("-")[0] for name in zipfile.ZipFile(wheel).namelist()} == {"innerproduct"}
    tools.environment.pop("PYTHONPATH", None)
    tools.call(python, "-m", "venv", "env")
    tools.call("env/bin/python", "-m", "pip", "install", "--no-deps", "--no-index", wheel)
    command, project = tools.folder / "env/bin/innerproduct", Project(tools.folder / "a folder")
    project.environment = tools.environment
    project.call(command, "init")
    project.configure(models=[{"name": "tiny", "path": str(llama)}]).call(command, "run", "archive")
    return project


def test_the_wheel_builds_the_same_report_and_archive_in_any_folder(from_wheel, project):
    assert from_wheel.outputs() == project.outputs()
    where = from_wheel.call("../env/bin/python", "-c", "import load, innerproduct; print(innerproduct.__file__)")
    assert "/env/lib/" in where.stdout
    project.run("archive")
    [ours], [theirs] = (each.results.glob("*.zip") for each in (project, from_wheel))
    assert ours.read_bytes() == theirs.read_bytes()


@pytest.mark.whole
def test_reproduce_sh_installs_the_archived_source_and_verifies_everything(from_wheel, python, llama, tmp_path):
    unpacked = tmp_path / "the paper"
    shutil.unpack_archive(*from_wheel.results.glob("*.zip"), unpacked)
    # pip reads the second as the value of its option, which 0 switches off.
    reviewer = Project(tmp_path, PYTHON=str(python), PIP_NO_INDEX="1", PIP_NO_BUILD_ISOLATION="0")
    said = reviewer.call("sh", "the paper/reproduce.sh", "--model-path", f"tiny={llama}").stdout
    assert re.fullmatch(r"Verified: .* identical, 0 within rounding, 0 different", said.splitlines()[-1])
    assert list(unpacked.glob(".reproduce/lib/*/site-packages/innerproduct/bundled/Snakefile"))
    assert Archive(unpacked).problems() == []
    reviewer.environment["PYTHON"] = "false"
    assert "Python 3.11 or later" in reviewer.call("sh", "the paper/reproduce.sh", status=2).refusal()


@pytest.mark.whole
@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help_with_examples(tmp_path, command):
    assert f"examples:\n  innerproduct {command}" in Project(tmp_path).command(command, "--help").stdout


@pytest.mark.whole
def test_run_explains_a_file_that_is_not_yaml(tmp_path):
    project = Project(tmp_path)
    project.write("mine.yaml", "models: [\n")
    assert "mine.yaml, line 2" in project.command("run", "--configfile", "mine.yaml", status=1).refusal()


def test_snakemakes_own_options(project, tmp_path):
    project.run("--report", "workflow.html")
    assert (project.folder / "workflow.html").stat().st_size > 10_000
    lint = project.run("--lint", status=None)
    assert {line.strip() for line in lint.stderr.splitlines() if line.strip().startswith("* ")} <= {
        "* Specify a conda environment or container for each rule.:",
        # It counts bytecode, and two lines can be too many. The advice is a handful of lines, which is checked below.
        "* Migrate long run directives into scripts or notebooks:",
    }
    rules = "".join(file.read_text() for file in (REPO / "workflow" / "rules").glob("*.smk"))
    bodies = [body for _, body in re.findall(r"^( +)run:\n((?:\1 .*\n|\n(?=\1 ))+)", rules, re.MULTILINE)]
    assert len(bodies) == rules.count(" run:\n") and max(body.count("\n") for body in bodies) <= 3
    outside = Project(tmp_path / "outside")
    assert outside.run("--directory", project.folder).jobs == [] and not outside.results.exists()
    assert project.run("--forcerun", "loop").jobs == [
        "loop",
        "collect",
        "judge the claims",
        "write the report",
        "publish to results/",
    ]
