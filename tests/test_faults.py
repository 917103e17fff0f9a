"""Mistakes, broken steps, kills and full disks."""

import json
import os
import random
import resource
import shutil
import signal

import pytest
import torch
from safetensors.torch import load_file, save_file

from tests.support import tiny

FRAGILE = """
import os
from innerproduct.step import Result

def measure(model):
    if model.module.config.model_type == "llama" and "MENDED" not in os.environ:
        raise RuntimeError("an odd model")
    return Result({"rows": len(model.table)})
"""


def cache_entries(project):
    return {path: path.read_bytes() for path in project.results.glob(".cache/*/*.json")}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"input": {}}, "Did you mean 'inputs'?"),
        ({"models": [{"name": "m", "path": "nowhere"}]}, "'nowhere' is not a folder"),
        (
            {"inputs": {"prompt": " bank" * 70}},
            "model 'tiny': inputs.prompt is 70 tokens long, past the model's context of 64",
        ),
        ({"device": "cuda" if torch.mps.is_available() else "mps"}, "finds no such device"),
    ],
)
def test_a_mistake_costs_nothing(brief, llama, settings, message):
    before, entries = brief.outputs(), cache_entries(brief)
    brief.configure(**{"models": [{"name": "tiny", "path": str(llama)}], **settings})
    assert message in brief.run(status=1).refusal()
    assert brief.outputs() == before and entries.items() <= cache_entries(brief).items()


def test_a_mistake_in_a_template_is_placed(project):
    project.write("templates/chapters/scores.md", "# Scores\n{{ models[0].rank.tpo }}\n")
    message = project.run(status=1).refusal()
    assert "scores.md, line 2" in message and "tpo" in message


def test_a_broken_step_costs_only_itself_and_is_tried_again(project, llama, tmp_path):
    project.without_presentation().write("steps/fragile.py", FRAGILE)
    (project.folder / "templates" / "report.md").unlink()
    project.write("steps/plots/loop.py", "def plot(result):\n    return 1 / 0\n")
    other = tiny.save(tmp_path / "other", tiny.module("mamba"))
    project.configure(models=[{"name": "tiny", "path": str(llama)}, {"name": "other", "path": str(other)}])
    outcome = project.run(status=1)
    assert (
        "Error: tiny: fragile failed: RuntimeError: an odd model" in outcome.stderr
        and "Traceback" not in outcome.stderr
    )
    models = project.numbers["models"]
    assert (
        models["tiny"]["fragile"] == {"failed": "RuntimeError: an odd model"} and models["tiny"]["flip"]["square"] == 4
    )
    assert models["other"]["fragile"] == {"rows": 512}
    assert (
        "tiny: fragile: RuntimeError: an odd model" in project.prose
        and "foundations/loop: ZeroDivision" in project.prose
    )
    assert "The step rows does not apply to other: this model has no feed-forward part" in project.prose

    project.environment["MENDED"] = "1"
    (project.folder / "steps" / "plots" / "loop.py").unlink()
    assert project.run().measured == {"tiny: fragile"} and "an odd model" not in project.prose
    project.command("prune")
    assert project.run().jobs == []


def wait_for_jobs(process, count):
    said = []
    for line in process.stderr:
        said.append(line)
        if line.startswith(f"[{count}/"):
            return
    raise AssertionError("the run ended too soon:\n" + "".join(said))


def test_the_plain_command_finishes_after_kills_at_seeded_moments(brief, built):
    shutil.rmtree(brief.results / ".cache" / "collect")
    for step in built.numbers["foundations"]:
        shutil.rmtree(brief.results / ".cache" / step)
    moments = random.Random(7)
    for sent in (signal.SIGKILL, signal.SIGINT, signal.SIGKILL):
        with brief.start() as process:
            wait_for_jobs(process, moments.randint(2, 4))
            os.killpg(process.pid, sent)
            process.communicate(timeout=120)
        assert process.returncode != 0
        assert all(map(json.loads, cache_entries(brief).values()))
    whole = next(brief.results.glob(".cache/rank/*.json"))
    whole.write_bytes(whole.read_bytes()[:20])  # as a power cut can leave it
    brief.run()
    assert brief.outputs()["numbers.json"] == built.outputs()["numbers.json"]
    assert not list(brief.results.rglob("*.partial"))


def test_a_second_run_is_refused(brief):
    with brief.start() as first:
        wait_for_jobs(first, 1)
        first.send_signal(signal.SIGSTOP)
        try:
            assert "another run is already working" in brief.run(status=1).refusal()
        finally:
            first.send_signal(signal.SIGCONT)
        first.communicate(timeout=120)
    assert first.returncode == 0


WAITING = """
import time
from pathlib import Path
from innerproduct.step import Result

def measure(model):
    Path("waiting").touch()
    while not Path("go").exists():
        time.sleep(0.02)
    return Result({})
"""


def test_what_is_replaced_during_a_run_is_not_stored_under_the_old_key(brief, llama, tmp_path):
    folder, before = shutil.copytree(llama, tmp_path / "training"), brief.outputs()
    brief.configure(models=[{"name": "tiny", "path": str(folder)}]).write("steps/waiting.py", WAITING)
    later = tiny.save(tmp_path / "later", tiny.module(seed=1))
    with brief.start() as process:
        brief.wait_for(process, "waiting")
        (later / "model.safetensors").replace(folder / "model.safetensors")
        brief.write("go", "")
        said = process.communicate(timeout=120)[1]
    assert process.returncode == 1 and "model.safetensors changed while it was in use" in said
    assert not list(brief.results.glob(".cache/waiting/*.json")) and brief.outputs() == before


def test_a_compared_model_that_does_not_load_costs_only_its_own_rows(brief, llama, tmp_path):
    weights = shutil.copytree(llama, tmp_path / "broken") / "model.safetensors"
    save_file({name: one.clone() for name, one in load_file(weights).items() if "norm" not in name}, weights)
    models = [{"name": "tiny", "path": str(llama)}, {"name": "broken", "path": str(weights.parent)}]
    said = brief.configure(models=models, compare=[["tiny", "broken"]]).run(status=1).stderr
    assert said.count("Error: broken: ") == 1 and "lacks" in brief.numbers["models"]["broken"]["rank"]["failed"]
    assert brief.numbers["models"]["tiny"]["rank"]["top"] and brief.numbers["comparisons"][0]["verdict"] == "faulty"


def test_a_full_disk_keeps_the_last_report(project, llama):
    def no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000))

    project.write(".snakemake/backups", "where Snakemake would keep its copies")
    before = project.outputs()
    project.configure(models=[{"name": "tiny", "path": str(llama)}], report={"title": "New"})
    assert "cannot be written" in project.run(status=1, preexec_fn=no_room).refusal()
    assert project.outputs() == before
    project.run()
    assert "<title>New</title>" in project.html and project.outputs()["numbers.json"] == before["numbers.json"]
