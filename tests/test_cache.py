"""Each rule of the cache, by the jobs that really ran."""

import shutil

import pytest
import torch

from tests.support import tiny
from tests.support.hub import MockHub
from tests.support.project import clone

pytestmark = pytest.mark.whole
STEPS = ["dot", "flip", "near", "pairs", "rank", "tokenize"]
NO_TORCH = "raise ImportError('torch must not be imported here')"


@pytest.fixture(scope="module")
def original(tmp_path_factory, llama):
    folder, hub = tmp_path_factory.mktemp("cache"), MockHub()
    project = clone(folder / "project").without_presentation("rank")
    project.write("templates/report.md", '{% include "chapters/scores.md" %}')
    project.environment |= hub.environment(folder / "hub")
    hub.commit("lab/one", llama, "a")
    hub.commit("lab/one", tiny.save(folder / "later", tiny.module(seed=1)), "b")
    hub.commit("lab/two", tiny.save(folder / "gpt2", tiny.module("gpt2")), "main")
    configure(project).run()
    yield project
    hub.close()


def configure(project, revision="a", name="one", **settings):
    models = [{"name": name, "repo": "lab/one", "revision": revision}, {"name": "two", "repo": "lab/two"}]
    return project.configure(models=[model | {"steps": STEPS} for model in models], **settings)


@pytest.fixture
def copied(original, tmp_path):
    return original.copy_to(tmp_path / "copy")


def append(project, name, text):
    project.write(name, (project.folder / name).read_text() + text)


def forbid_torch(project):
    project.write("blocked/torch.py", NO_TORCH)
    project.environment["PYTHONPATH"] = str(project.folder / "blocked")


def test_a_copied_tree_touch_and_a_lost_snakemake_folder_run_nothing(copied):
    forbid_torch(copied)
    assert copied.run().jobs == []
    for path in copied.folder.rglob("*"):
        path.touch()
    assert copied.run().jobs == []
    shutil.rmtree(copied.folder / ".snakemake")
    outcome = copied.run()
    assert outcome.jobs == [] and "Claims: " in outcome.stderr


def test_another_revision_reruns_that_model_alone_and_going_back_measures_nothing(copied):
    before = copied.outputs()
    measured = configure(copied, revision="b").run().measured
    assert {job.partition(":")[0] for job in measured} == {"one"} and {"one: flip", "one: near"} <= measured
    assert copied.outputs() != before
    forbid_torch(copied)
    assert configure(copied).run().jobs == ["publish to results/"]
    assert copied.outputs() == before


def test_new_words_rerun_only_what_reads_them(copied):
    outcome = configure(copied, inputs={"words": [" bank"]}).run()
    assert outcome.measured == {"one: near", "two: near"}
    later = [job for job in outcome.jobs if job not in outcome.measured and not job.endswith("/near")]
    assert later == ["collect", "judge the claims", "write the report", "publish to results/"]


def test_a_template_a_plot_or_a_new_name_loads_no_model(copied):
    forbid_torch(copied)
    append(copied, "templates/chapters/scores.md", "\nA sentence of my own.\n")
    assert copied.run().jobs == ["write the report", "publish to results/"]
    assert "A sentence of my own." in copied.prose
    append(copied, "steps/plots/rank.py", "\nBLUE = 'black'\n")
    assert sorted(copied.run().jobs)[:3] == ["plot models/one/rank", "plot models/two/rank", "publish to results/"]
    assert configure(copied, name="renamed").run().measured == set()
    assert sorted(path.name for path in (copied.results / "models").iterdir()) == ["renamed", "two"]


def test_shared_code_reruns_the_steps_that_use_it(copied):
    append(copied, "steps/_loops.py", "\n# pairs imports its spelling score from here\n")
    outcome = copied.run()
    assert outcome.measured == {"one: pairs", "two: pairs"}
    assert "exact" in outcome.jobs
    assert "cosines" not in outcome.jobs


def test_lost_or_edited_outputs_come_back_without_measuring(copied):
    before = copied.outputs()
    (copied.results / "report.pdf").unlink()
    copied.write("results/numbers.json", "{}")
    copied.write("results/models/one/notes.txt", "mine")
    assert copied.run().jobs == ["publish to results/"]
    assert copied.outputs() == before and (copied.results / "models/one/notes.txt").exists()
    assert (copied.results / "numbers.yours.json").read_text() == "{}"


def test_prune_frees_only_what_the_config_does_not_use(copied):
    configure(copied, report={"title": "Another title"}).run()
    copied.environment["PYTHONPATH"] = str(copied.folder)  # the command must be this tree's own
    entries = set(copied.results.glob(".cache/*/*.json"))
    assert "Would free" in copied.command("prune", "--dry-run").stdout
    assert set(copied.results.glob(".cache/*/*.json")) == entries
    copied.command("prune")
    assert [path.parent.name for path in entries - set(copied.results.glob(".cache/*/*.json"))] == ["report"]
    assert copied.run().jobs == []


def test_auto_shares_the_results_of_the_device_that_it_finds(project):
    found = "cuda" if torch.cuda.is_available() else "mps" if torch.mps.is_available() else "cpu"
    assert ("tiny: rank" in project.run("--config", "device=auto").measured) == (found != "cpu")
    assert project.numbers["provenance"]["device"] == found
