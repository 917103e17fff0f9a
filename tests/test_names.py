"""Which steps run for a model, and what becomes of a user's step or input that has a shipped name."""

import shutil
from pathlib import Path

import pytest

from innerproduct.base.errors import UserError
from innerproduct.base.paths import ROOT
from innerproduct.config.settings import load_config
from innerproduct.config.steps import find_steps, is_shipped
from innerproduct.pipeline.setup import Setup


def set_up(config, **steps):
    Path("steps").mkdir(exist_ok=True)
    for name, text in steps.items():
        Path(f"steps/{name}.py").write_text(text)
    Path("config.yaml").write_text(config)
    return Setup(load_config())


def planned(setup):
    """For each step of the model: True if it has a job, and otherwise the reason."""
    steps = setup.plan(writes=False).contents.models["m"]
    return {name: isinstance(entry, str) or entry.reason for name, entry in steps.items()}


@pytest.mark.parametrize(
    ("listed", "running"),
    [
        ("", {"rank", "dot"}),
        ("[default, slow]", {"rank", "dot", "slow"}),
        ("[slow, dot]", {"dot", "slow"}),
        ("[]", set()),
    ],
)
def test_a_model_runs_the_steps_that_it_lists(llama, listed, running):
    config = f"models: [{{name: m, path: {llama}, {listed and f'steps: {listed}'}}}]"
    steps = planned(set_up(config, slow="BY_DEFAULT = False\ndef measure(model): ..."))
    for name in ("rank", "dot", "slow"):
        assert steps[name] == (name in running or "it is not among the steps that the model lists")


@pytest.mark.parametrize(("name", "message"), [("rnak", "Did you mean 'rank'"), ("loop", "needs no model")])
def test_a_listed_step_must_exist(name, message):
    with pytest.raises(UserError, match=f"model 'm' lists the step '{name}'.*{message}"):
        set_up(f"models: [{{name: m, repo: a/b, steps: [{name}]}}]")


@pytest.mark.parametrize(
    ("name", "typed", "value", "shipped"),
    [("cases", "[1, 2]", [1, 2], "cases"), ("rival", "3", 3, "split"), ("rival", "false", False, "split")],
)
def test_an_input_of_another_type_is_the_users_and_the_shipped_step_does_not_apply(llama, name, typed, value, shipped):
    config = f"models: [{{name: m, path: {llama}}}]\ninputs: {{{name}: {typed}}}"
    setup = set_up(config, mine=f"def measure(model, {name}): ...")
    assert setup.settings.inputs_of(setup.steps["mine"]) == {name: value}
    steps = planned(setup)
    assert steps["mine"] is steps["rank"] is True and f"inputs.{name} is for a step of your own" in steps[shipped]


def test_an_input_of_the_shipped_type_is_shared_and_stays_as_typed(llama):
    config = f"models: [{{name: m, path: {llama}}}]\ninputs: {{words: [no, 1.10], target: 1984}}"
    setup = set_up(config, mine="def measure(model, words, target): ...")
    assert setup.settings.inputs_of(setup.steps["mine"]) == {"words": ["no", "1.10"], "target": "1984"}
    assert planned(setup)["near"] is True


def test_without_a_step_of_the_users_another_type_is_a_mistake():
    with pytest.raises(UserError, match=r"inputs.cases\[0\] must be a set"):
        set_up("inputs: {cases: [1, 2]}")


def test_the_list_of_shipped_steps_is_current():
    files = [*(ROOT / "steps").glob("*.py"), *(ROOT / "steps" / "plots").glob("*.py")]
    unlisted = [file.name for file in files if not is_shipped(file)]
    assert not unlisted, "In steps/, run: sha256sum *.py plots/*.py > SHA256SUMS"


def test_in_a_clone_an_added_or_edited_step_is_the_users(monkeypatch):
    shutil.copytree(ROOT / "steps", "steps")
    monkeypatch.setattr("innerproduct.base.paths.ROOT", Path.cwd())
    for name in ("added", "lens"):
        Path(f"steps/{name}.py").write_text("def measure(model): ...")
    assert {name: step.replaces for name, step in find_steps().items() if step.own} == {"added": False, "lens": True}


def test_the_default_of_the_users_step_wins_over_the_shipped_one():
    setup = set_up("", mine="def measure(prompt='x', cases=(7,), *, words): ...")
    assert setup.settings.inputs_of(setup.steps["mine"]).keys() == {"prompt", "words"}
    assert setup.settings.inputs_of(setup.steps["cases"])["cases"]
