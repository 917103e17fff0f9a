"""A training run: its axis, its findings, and a folder in which the trainer is still at work."""

import csv
import json
import shutil
from itertools import pairwise
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from innerproduct.base.errors import UserError
from innerproduct.config.settings import load_config
from innerproduct.config.steps import import_step
from innerproduct.pipeline.depfile import Depfile
from innerproduct.pipeline.drift import measure_drift
from innerproduct.pipeline.setup import Setup
from innerproduct.results.outcome import Outcome
from innerproduct.results.series import Revision, Series, in_order, step_in, summarise
from tests.support import tiny
from tests.support.direct import source_of
from tests.support.project import Project

PYTHIA = [0, *(2**power for power in range(10)), *range(1000, 143001, 1000)]


def summary(revisions, values=None, changes=None, number="own.value"):
    listed = in_order([Revision(name, name, step_in(name), "entry") for name in revisions])
    values, changes = values or [1.0] * len(listed), changes or [None] * len(listed)
    models = {
        name: {"status": "measured", "own": {"value": value}} for name, value in zip(revisions, values, strict=True)
    }
    moved = {name: Outcome({"matrices": {"w": {"previous": by}}}) for name, by in zip(revisions, changes, strict=True)}
    return summarise(Series("run", listed, {number: True}), models, moved)


def at_steps(steps):
    return [f"step{step}" for step in steps]


def test_the_step_is_the_whole_number_in_the_name():
    steps = {
        "checkpoint-500": 500,
        "step0": 0,
        "stage2-step1000-tokens5B": 1000,
        "global_step_20": 20,
        "v3": 3,
        "40": 40,
    }
    none = dict.fromkeys(["main", "v1.10", "step10k", "2024-01-05", "12fd25f", "a" * 39 + "1"])
    assert {name: step_in(name) for name in steps | none} == steps | none


@pytest.mark.parametrize(
    ("revisions", "axis", "order"),
    [
        (at_steps(PYTHIA), "log", None),
        (at_steps([1, 10, 100, 1000]), "log", None),
        (at_steps([1000, 200, 600]), "linear", at_steps([200, 600, 1000])),
        (at_steps([500, 1000, 1500, 1507]), "linear", None),
        (["step2000", "step1000", "main"], "order", None),
        (["stage1-step9", "stage2-step9"], "order", None),
    ],
)
def test_the_axis(revisions, axis, order):
    found = summary(revisions)
    assert (found["axis"], [each["revision"] for each in found["revisions"]]) == (axis, order or revisions)
    models = {name: {} for name in revisions}
    axes = import_step("plots.revisions").plot({"series": {"run": found}, "models": models}).popitem()[1].axes[0]
    assert axes.get_xscale() == ("symlog" if axis == "log" else "linear")


@given(st.lists(st.none() | st.integers(-5, 5), min_size=2, max_size=8).filter(lambda v: len(v) - v.count(None) > 1))
def test_findings_follow_the_values(values):
    [tracked] = summary(at_steps(range(len(values))), values)["tracked"]
    known = [value for value in values if value is not None]
    assert tracked["values"] == values and len(tracked["gaps"]) == values.count(None)
    assert (tracked["went_back"] == 0) == (known in (sorted(known), sorted(known, reverse=True)))
    if move := tracked["largest_move"]:
        assert values[step_in(move["end"])] - values[step_in(move["start"])] == move["change"]
    assert abs(move["change"] if move else 0) == max(abs(b - a) for a, b in pairwise(known))


@pytest.mark.parametrize(
    ("steps", "changes", "jumps"),
    [
        (range(6), [0.9, 0.05, 0.04, 0.04, 0.03], []),
        (range(6), [0.01, 0.01, 0.01, 0.01, 0.3], ["step5"]),
        (range(7), [0.01, 0.01, 0.3, 0.3, 0.01, 0.01], ["step3", "step4"]),
        ([0, 1, 2, 3, 100, 101], [0.01, 0.01, 0.01, 0.3, 0.01], []),
        (PYTHIA[:11], [1e-7 * 4**power for power in range(10)], []),
    ],
    ids=["a fast start", "at the end", "there and back", "a longer interval", "a warm-up"],
)
def test_a_jump_is_judged_against_the_intervals_near_it(steps, changes, jumps):
    found = summary(at_steps(steps), changes=[None, *changes])
    assert [jump["end"] for jump in found["jumps"]] == jumps and found["steady"] == (not jumps)


def test_a_name_that_leads_nowhere_gets_the_nearest():
    with pytest.raises(UserError, match=r"track: own.valeu .* Did you mean 'value'"):
        summary(["a", "b"], number="own.valeu")
    with pytest.raises(UserError, match="own is not one number"):
        summary(["a", "b"], number="own")
    for number, message in {"rnak.top": "Did you mean 'rank'", "flip.square": "no series runs the step 'flip'"}.items():
        Path("config.yaml").write_text(
            f"models: [{{name: m, repo: a/b, revisions: [a], steps: [dot]}}]\ntrack: [{number}]"
        )
        with pytest.raises(UserError, match=message):
            Setup(load_config())


def test_the_oldest_checkpoint_deleted_costs_only_the_change_from_it(llama):
    first, previous, this = (source_of(shutil.copytree(llama, Path(name).absolute())) for name in "abc")
    shutil.rmtree("a")
    matrices = measure_drift(this, {"first": first, "previous": previous}, "key").numbers["matrices"]
    assert matrices["lm_head.weight"] == {"previous": 0} and not Depfile.load("key").is_fresh()


# The trainer deletes a checkpoint while another is being measured.
OWN = """
import os
from innerproduct.step import Result

def measure(model):
    if model.source.revision == "checkpoint-10":
        os.rename("run/checkpoint-55", "deleted")
    return Result({"corner": model.module.lm_head.weight[0, 0]})
"""
FROZEN, JUMPING = "model.embed_tokens.weight", "model.layers.1.mlp.up_proj.weight"


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.mark.whole
def test_a_folder_of_checkpoints(tmp_path):
    project, module, states = Project(tmp_path), tiny.module(), {}

    def train(step):
        for name, weight in module.state_dict().items():
            weight += (name != FROZEN) * (0.1 if (name, step) == (JUMPING, 30) else 1e-3) * torch.randn_like(weight)
        states[step] = {name: weight.clone() for name, weight in module.state_dict().items()}
        log = [{"step": at, "loss": 9 - at / 100} for at in range(5, step + 1, 5)]
        folder = tiny.save(tmp_path / "run" / f"checkpoint-{step}", module)
        (folder / "trainer_state.json").write_text(json.dumps({"log_history": log}))
        return folder

    for step in (10, 20, 30, 40, 50, 55):
        train(step)
    half = shutil.copytree(train(100), tmp_path / "whole") / "model.safetensors"
    (tmp_path / "run/checkpoint-100/model.safetensors").write_bytes(half.read_bytes()[:9000])
    (shutil.copytree(tmp_path / "whole", tmp_path / "run/checkpoint-60") / "tokenizer.json").write_text("{")
    project.write("steps/own.py", OWN)
    models = [{"name": "run", "path": "run", "steps": ["own", "rank", "split"]}]
    track = ["own.corner", "rank.target.probability", "cases.accuracy"]
    project.configure(models=models, track=track, report={"chapters": ["series", "scores"]})
    said = project.run("--cores", "1").stderr
    assert "Left out: run@checkpoint-100" in said and "Left out: run@checkpoint-55: its files were deleted" in said
    assert "Left out: run@checkpoint-60: its tokenizer.json is half written" in said
    shutil.rmtree(tmp_path / "run/checkpoint-60")

    steps, prose = (10, 20, 30, 40, 50), project.prose
    corners = [row for row in rows(project.results / "series/run/series.csv") if row["number"] == "own.corner"]
    assert [(row["revision"], int(row["step"]), float(row["value"])) for row in corners] == [
        (f"checkpoint-{step}", step, states[step]["lm_head.weight"][0, 0].item()) for step in steps
    ]
    matrices = rows(project.results / "series/run/matrices.csv")
    assert len(matrices) == len(steps) * sum(weight.ndim == 2 for weight in states[10].values())
    for row in (row for row in matrices if row["step"] == "40"):
        for column, before in (("from_previous", states[30][row["tensor"]]), ("from_first", states[10][row["tensor"]])):
            assert float(row[column]) == pytest.approx(
                float((states[40][row["tensor"]] - before).norm() / before.norm()), 1e-4
            )
    assert f"Frozen: {FROZEN} did not move at all" in prose
    assert f"A sudden jump between checkpoint-20 and checkpoint-30, in {JUMPING}." in prose
    assert "run@checkpoint-50" in prose and "run@checkpoint-10" not in prose
    assert project.numbers["series"]["run"]["logged"][-1]["loss"] == 9 - 0.55

    module.model.norm.weight.data[0] = torch.nan
    train(100)
    assert {job.partition(":")[0] for job in project.run().measured} == {"run@checkpoint-100"}
    assert "NaN or infinite weights first appear at checkpoint-100, in model.norm.weight" in project.prose


def test_the_download_is_said_before_it_starts(hub, llama, tmp_path):
    project = Project(tmp_path, **hub.environment(tmp_path / "hub"))
    hub.commit("lab/run", llama, "step1")
    hub.commit("lab/run", tiny.save(tmp_path / "later", tiny.module(seed=1)), "step2")
    project.configure(models=[{"name": "run", "repo": "lab/run", "revisions": ["step1", "step2"]}])
    size = 2 * (llama / "model.safetensors").stat().st_size / 1e6
    assert f"run: {size:.1f} MB will be downloaded, for 2 of its revisions" in project.run("-n").stderr
    assert not list((tmp_path / "hub").rglob("*.safetensors"))
