"""A user's folder, written against the first release, keeps working. Never rewrite the fixture."""

import zipfile

import pytest

from tests.support.project import DATA, EXAMPLE_FILE, assert_contains

BORROWING = """
from innerproduct.step import Result

from .loop import dot

def measure():
    return Result({"result": dot([1, 2], [3, 4])})
"""


def copy_released(project, *prefixes):
    with zipfile.ZipFile(DATA / "released" / "folder.zip") as released:
        released.extractall(project.folder, [name for name in released.namelist() if name.startswith(prefixes)])


def test_the_worked_example_with_a_copy_of_every_step_and_template(project, built, llama):
    copy_released(project, "steps/", "templates/", "docs/")
    example = dict(EXAMPLE_FILE.findall((project.folder / "docs" / "customising.md").read_text()))
    for name, text in {**example, "steps/borrowing.py": BORROWING}.items():
        project.write(name, text)
    project.write("config.yaml", example["config.yaml"].replace("repo: HuggingFaceTB/SmolLM2-135M", f"path: {llama}"))
    project.run()
    assert project.numbers["foundations"]["borrowing"] == {"result": 11}
    assert "The longest rows" in project.prose and "LongestRow" in (project.results / "numbers.tex").read_text()

    models = [{"name": "tiny", "path": str(llama)}, {"name": "half", "path": str(llama), "dtype": "bfloat16"}]
    project.configure(models=models, compare=[["tiny", "half"]], inputs={"how_many": 3}).run()
    assert "half has the same weights as tiny" in project.prose and "Sizes and sides" in project.prose
    # Today's steps still give each number that the released ones give.
    copied = {path.stem for path in (project.folder / "steps").glob("*.py")} - {"lengths"}
    then = {step: result for step, result in project.numbers["models"]["tiny"].items() if step in copied}
    assert len(then) == 16
    assert_contains(built.numbers["models"]["tiny"], then)


@pytest.mark.parametrize(
    "copied",
    [
        ("steps/",),
        ("templates/chapters/", "templates/overview.md", "templates/html/page.html"),
        ("templates/macros.md", "templates/report.md", "templates/pdf/", "steps/plots/"),
    ],
    ids=["steps", "chapters", "shells"],
)
@pytest.mark.long
def test_some_copies_beside_the_rest_as_it_is_now(project, llama, copied):
    copy_released(project, *copied)
    models = [{"name": "tiny", "path": str(llama)}, {"name": "again", "path": str(llama)}]
    project.configure(models=models, compare=[["tiny", "again"]]).run()
    score = project.numbers["models"]["tiny"]["dot"]["score"]
    assert f"{score:.4f}".replace("-", "−") in project.prose and "again against tiny" in project.prose
