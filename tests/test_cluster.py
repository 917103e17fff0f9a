"""The workflow through an executor, with a shell script as the scheduler."""

import shutil

SUBMIT = """#!/bin/sh
# Workers get a hub that is not there.
echo "$1 $2" >> submitted
HF_HUB_OFFLINE=1 sh "$3" >> worker.log 2>&1
"""
COUNTING = """
import os
from innerproduct.step import Result

def measure(model):
    open("processes", "a").write(f"{os.getpid()} {id(model)}\\n")
    return Result({})
"""


def test_a_cluster_gives_the_same_numbers_and_loads_a_model_once(project, hub, llama, tmp_path):
    project.environment |= hub.environment(tmp_path / "hub")
    hub.commit("lab/model", llama, "main")
    for name in ("early", "zlate"):
        project.write(f"steps/{name}.py", COUNTING)
    models = [{"name": "hub", "repo": "lab/model"}, {"name": "tiny", "path": str(llama)}]
    project.configure(models=models, compare=[["hub", "tiny"]])
    local = project.copy_to(tmp_path / "local")
    for step in ("work", "loop"):
        shutil.rmtree(project.results / ".cache" / step)
    project.write("submit", SUBMIT)
    executor = ("--executor", "cluster-generic", "--jobs", "2", "--seconds-between-status-checks", "1")
    project.run(*executor, "--cluster-generic-submit-cmd", "sh submit {threads} {resources.mem_mb}")

    submitted = [line.split() for line in (project.folder / "submitted").read_text().splitlines()]
    assert len(submitted) == 3 and all(int(memory) >= 2000 for _, memory in submitted)  # two models, one comparison
    processes = (project.folder / "processes").read_text().splitlines()
    assert len(processes) == 4 and len(set(processes)) == 2
    local.run()
    assert project.outputs() == local.outputs()
