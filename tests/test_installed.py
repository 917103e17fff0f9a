"""The wheel, the command's help, and Snakemake's own options."""

import re
import sys
import sysconfig
import zipfile

import pytest

from innerproduct.cli import COMMANDS
from tests.support.project import BIN, REPO, Project


def test_the_wheel_builds_the_same_report_in_any_folder(tmp_path, built, llama):
    tools = Project(tmp_path)
    Project(REPO).call(BIN / "hatchling", "build", "--target", "wheel", "--directory", tmp_path / "dist")
    [wheel] = (tmp_path / "dist").iterdir()
    assert {name.partition("/")[0].partition("-")[0] for name in zipfile.ZipFile(wheel).namelist()} == {"innerproduct"}

    # The new environment borrows this one's libraries, but not its link to the repository.
    tools.call(sys.executable, "-m", "venv", "--without-pip", "env")
    tools.call(sys.executable, "-m", "pip", "--python", "env/bin/python", "install", "--no-deps", "--no-index", wheel)
    [site] = tmp_path.glob("env/lib/*/site-packages")
    (site / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    command, project = tmp_path / "env/bin/innerproduct", Project(tmp_path / "a folder")
    project.call(command, "init")
    project.configure(models=[{"name": "tiny", "path": str(llama)}]).call(command, "run", "archive")

    assert project.outputs() == built.outputs()
    where = "import load, innerproduct; print(innerproduct.__file__)"
    assert project.call(tmp_path / "env/bin/python", "-c", where).stdout.startswith(str(site))
    project.call(command, "verify", *project.results.glob("*.zip"))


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
