"""The chapter on unusual models, and users' own steps and inputs that bear the workflow's later names."""

import shutil
from pathlib import Path

import pytest

from innerproduct.base.errors import UserError
from innerproduct.base.paths import ROOT
from innerproduct.config.names import FIRST_STEPS, own_names
from innerproduct.config.settings import load_config
from innerproduct.config.steps import find_steps, import_step
from tests.support import tiny

OWN_STEP = '''"""My own."""
from innerproduct.step import Result

def measure(model, cases=(7,), rival=2):
    return Result({"mine": sum(cases) * rival})
'''


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def test_every_shipped_step_and_input_has_the_workflows_meaning():
    assert not [name for name, step in find_steps().items() if step.own] and not own_names().inputs
    assert find_steps().keys() > FIRST_STEPS


@pytest.mark.parametrize("name", ["split", "attention", "lens", "cases", "storage", "senses", "rival"])
def test_an_own_step_gets_no_shipped_plot_and_its_inputs_no_shipped_rule(name):
    write(f"steps/{name}.py", OWN_STEP)
    steps = find_steps()
    assert steps[name].own and not steps[name].plots and steps[name].inputs == ["cases", "rival"]
    assert not [other for other, step in steps.items() if other != name and {"cases", "rival"} & set(step.inputs)]
    assert "cases" not in load_config().inputs

    write("config.yaml", "inputs: {cases: [1, 2], rival: 3}")
    write(f"steps/plots/{name}.py", "def plot(result): ...")
    assert (load_config().inputs["cases"], load_config().inputs["rival"]) == ([1, 2], 3)
    assert find_steps()[name].plots == {"plot"}


def test_an_edited_copy_keeps_the_workflows_meaning():
    write("steps/split.py", (ROOT / "steps" / "split.py").read_text().replace("The target's", "My"))
    step = find_steps()["split"]
    assert not step.own and step.plots == {"plot"} and "rival" in find_steps()["attention"].inputs
    write("config.yaml", "inputs: {cases: [1, 2]}")
    with pytest.raises(UserError, match=r"inputs.cases\[0\] must be a set"):
        load_config()


def test_an_own_step_written_over_the_shipped_one_in_a_clone(monkeypatch):
    shutil.copytree(ROOT / "steps", "steps")
    monkeypatch.setattr("innerproduct.base.paths.ROOT", Path.cwd())
    write("steps/split.py", OWN_STEP)
    assert find_steps()["split"].own and not find_steps()["split"].plots


def test_the_default_chapter_follows_its_numbers(built):
    model, prose = built.numbers["models"]["tiny"], built.prose.replace("−", "-")
    top = model["split"]["largest"][0]
    assert f"The shares add up to the lead, {model['split']['lead']:.2f}, within rounding" in prose
    assert f"Take head {top['head']} of block {top['block']}" in prose and "direct effect" in prose
    assert f"the target leads in {model['cases']['ahead']} of 8 cases" in prose
    assert f"ends at rank {model['rank']['target']['place']}" in prose
    assert 'data-figure="heads"' in built.html and "Spread in the median head" in prose


@pytest.mark.long
def test_unusual_models_beside_a_users_own_lens(project, llama):
    unusual = {"gemma2": {}, "mamba": {}, "opt": {"do_layer_norm_before": False}, "llama": {"seed": 1}}
    models = [{"name": "tiny", "path": str(llama)}]
    for family, changes in unusual.items():
        models.append({"name": family, "path": str(tiny.save(project.folder / family, tiny.module(family, **changes)))})
    project.write("steps/lens.py", OWN_STEP)
    inputs = {"target": " Parisian", "cases": [1, 2]}
    project.configure(models=models, compare=[["tiny", "llama"]], inputs=inputs).run()

    measured, prose = project.numbers["models"], project.prose
    assert measured["tiny"]["lens"] == {"mine": 6} and "My own." in prose and "Reading the stream early" not in prose
    assert measured["tiny"]["cases"]["default"] and "failed" not in prose
    assert "the shares do not add up to the lead" in prose and "They add up to the lead before the cap" in prose
    assert "This model puts a norm after each sum" in prose
    assert "does not apply to mamba: this model has no attention" in prose
    assert f"the whole word {100 * measured['tiny']['whole_word']['probability']:.3g}%".replace("-", "−") in prose
    assert "How the split moved" in prose


def test_revisions_get_a_map_of_shares_unless_the_split_is_the_users_own(built):
    tiny_model = built.numbers["models"]["tiny"]
    models = {
        name: {**tiny_model, "source": {"series": "run", "revision": name}, "split": split}
        for name, split in {"a": tiny_model["split"], "b": {"skipped": "no"}}.items()
    }
    [cells] = import_step("plots.revisions").plot({"models": models})["split-1"].axes[0].images
    assert cells.get_array().tolist() == [[block["total"] for block in tiny_model["split"]["blocks"]], [None, None]]
    write("steps/split.py", OWN_STEP)
    assert list(import_step("plots.revisions").plot({"models": models})) == ["series-1"]
