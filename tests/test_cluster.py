"""The workflow through an executor, with a shell script as the scheduler."""

import shutil

from tests.support.project import REPO

SUBMIT = """#!/bin/sh
# Workers get a hub that is not there.
echo "$1 $2 $3 $4" >> submitted
HF_HUB_OFFLINE=1 sh "$5" >> worker.log 2>&1 &
"""
COUNTING = """
import os, time
from pathlib import Path
from innerproduct.step import Result

def measure(model):
    with open("processes", "a") as processes:
        processes.write(f"{os.getpid()}\\n")
    for _ in range(2000):
        if len(set(Path("processes").read_text().splitlines())) > 1:
            return Result({"side_by_side": True})
        time.sleep(0.05)
"""
PROFILE = ("--profile", REPO / "profiles" / "slurm")
EXECUTOR = (*PROFILE, "--executor", "cluster-generic", "--jobs", "3", "--seconds-between-status-checks", "1")
SUBMITTING = (
    "--cluster-generic-submit-cmd",
    "sh submit {threads} {resources.mem_mb} {resources.gpu} {resources.runtime}",
)


def submitted(project):
    return [list(map(int, line.split())) for line in (project.folder / "submitted").read_text().splitlines()]


def test_a_cluster_runs_models_side_by_side_and_gives_the_same_bytes(brief, hub, llama, tmp_path):
    brief.environment |= hub.environment(tmp_path / "hub")
    hub.commit("lab/model", llama, "main")
    brief.write("steps/counting.py", COUNTING)
    models = [{"name": "hub", "repo": "lab/model"}, {"name": "tiny", "path": str(llama)}]
    brief.configure(models=models, compare=[["hub", "tiny"]])
    local = brief.copy_to(tmp_path / "local")
    for step in ("work", "loop"):
        shutil.rmtree(brief.results / ".cache" / step)
    brief.write("submit", SUBMIT)
    assert "] fetch hub" in brief.run(*EXECUTOR, *SUBMITTING).stderr

    jobs = submitted(brief)
    assert len(jobs) == 3  # two models, one comparison
    assert all(threads == 1 and memory >= 1000 and gpus == 0 for threads, memory, gpus, _ in jobs)
    assert 240 in [minutes for *_, minutes in jobs]
    processes = (brief.folder / "processes").read_text().splitlines()
    assert len(set(processes)) == 2
    local.run()
    assert brief.outputs() == local.outputs()


def test_cuda_asks_for_one_gpu_for_each_model(brief):
    brief.write("submit", 'echo "$1 $2 $3" >> submitted; exit 1')
    brief.run(*EXECUTOR, *SUBMITTING, "--config", "device=cuda", status=1)
    assert [gpus for _, _, gpus in submitted(brief)] == [1]
