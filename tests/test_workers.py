"""Workers, and Snakemake's options, in real runs."""

import os
import shutil
import signal
import time

import psutil
import pytest

from innerproduct.base.errors import UserError
from innerproduct.pipeline.jobs import Job
from innerproduct.pipeline.scheduler import Admission
from innerproduct.pipeline.snakemake_compat import check_names
from tests.support import tiny
from tests.support.project import Project

HEAD = "import os, signal, sys, time\nfrom pathlib import Path\nfrom innerproduct.step import Result\n\n"
# It ends only if the other model's worker gets here too.
MEETING = """
def measure(model):
    Path(f"here-{os.getpid()}").touch()
    for _ in range(int(os.environ["PATIENCE"])):
        if len(list(Path().glob("here-*"))) == 2:
            Path(f"met-{os.getpid()}").touch()
            break
        time.sleep(0.05)
    print("a word from the step")
    return Result({"rows": len(model.table)})
"""
DYING = """
def measure(model):
    if model.module.config.model_type == "gpt2":
        os.kill(os.getpid(), signal.SIGKILL)
    return Result({"lived": True})
"""
FLAKY = """
def measure():
    with open("tries", "a") as tries:
        tries.write("x")
    if len(Path("tries").read_text()) < 3:
        raise RuntimeError("not yet")
    return Result({"torch": "torch" in sys.modules})
"""
SLEEPING = """
import subprocess

def measure():
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    subprocess.Popen(["sleep", "1000"])
    Path("asleep").touch()
    time.sleep(1000)
"""
REFUSING = """
from innerproduct.base.errors import UserError

def measure():
    raise UserError("mend this")
"""


def job(worker, memory, place):
    return Job(rule="step", key=f"{worker}{place}", title="", stamps={}, worker=worker, memory_mb=memory)


def test_workers_are_admitted_by_number_and_by_memory():
    jobs = {
        one.key: one
        for w, mb in (("a", 600), ("b", 600), ("c", 300), ("d", 5000))
        for one in (job(w, mb, 1), job(w, mb, 2))
    }
    dismissed = []
    admission = Admission(list(jobs.values()), 3, 1000, dismissed.append)

    def offer(ready, running=""):
        return [one.key for one in admission.offer(*([jobs[key] for key in keys.split()] for keys in (ready, running)))]

    assert offer("a1 a2 b1 b2 c1 c2 d1") == ["a1", "c1"]
    assert offer("a2 b1 b2 c2 d1", running="c1") == ["a2"]  # between two jobs, a still holds its model
    assert offer("b1 b2 c2 d1", running="c1") == ["b1"] and dismissed == ["a"]
    assert offer("d1") == ["d1"] and sorted(dismissed) == ["a", "b", "c"]  # too large for the budget, so alone
    assert len(Admission(list(jobs.values()), 2, 10**6, dismissed.append).offer(list(jobs.values()), [])) == 2


def test_models_run_side_by_side_with_the_same_bytes_and_a_death_costs_one_job(brief, llama, tmp_path):
    other = tiny.save(tmp_path / "other", tiny.module("gpt2"))
    brief.configure(models=[{"name": "tiny", "path": str(llama)}, {"name": "other", "path": str(other)}])
    brief.write("steps/meeting.py", HEAD + MEETING)
    brief.write("steps/dying.py", HEAD + DYING)
    brief.environment["PATIENCE"] = "2000"
    alone = brief.copy_to(tmp_path / "alone")
    said = brief.run(status=1).stderr
    assert len(list(brief.folder.glob("met-*"))) == 2
    assert "Error: other: dying failed: its worker process was killed" in said and "Traceback" not in said
    models = brief.numbers["models"]
    assert models["tiny"]["dying"] == {"lived": True}
    assert [step for step, result in models["other"].items() if "failed" in result] == ["dying"]

    cache = brief.results / ".cache"
    entries = {path.relative_to(cache).with_suffix(".log") for path in cache.glob("*/*.json")}
    assert all((cache / "logs" / name).stat().st_size for name in entries) and len(entries) > 60
    assert all("a word from the step" in log.read_text() for log in cache.glob("logs/meeting/*.log"))

    alone.environment["PATIENCE"] = "20"
    assert alone.run("--cores", "1", "--quiet", status=1).jobs == []
    assert len(list(alone.folder.glob("met-*"))) == 1 and alone.outputs() == brief.outputs()


@pytest.mark.parametrize(
    "name",
    ["workflow.Workflow.get_rule", "scheduling.job_scheduler.JobScheduler.job_selector", "dag.DAG"],
)
def test_a_private_name_that_snakemake_has_dropped_is_refused_at_the_start(monkeypatch, name):
    check_names()
    monkeypatch.delattr(f"snakemake.{name}")
    with pytest.raises(UserError, match=f"has no snakemake.{name}"):
        check_names()


def test_retries_and_a_report_after_the_run(brief):
    brief.write("steps/flaky.py", HEAD + FLAKY)
    outcome = brief.run("--retries", "2", "--report", "workflow.html", "--report-after-run")
    assert "flaky (try 3)" in outcome.jobs and "Error" not in outcome.stderr
    assert brief.numbers["foundations"]["flaky"] == {"torch": False}
    assert "flaky" in (brief.folder / "workflow.html").read_text()


def test_keep_going(brief):
    before = brief.outputs()
    brief.write("steps/refusing.py", HEAD + REFUSING)
    shutil.rmtree(brief.results / ".cache" / "loop")
    [entry] = [line for line in brief.run("--summary").stdout.split() if "/refusing/" in line and line.endswith("json")]
    first = ("--cores", "1", "--prioritize", entry)
    stopped = brief.run(*first, status=1)
    assert stopped.jobs == ["refusing"] and stopped.refusal() == "Error: mend this\n"
    went_on = brief.run(*first, "--keep-going", status=1)
    assert went_on.jobs == ["refusing", "loop"] and went_on.refusal() == "Error: mend this\n"
    assert brief.outputs() == before


def test_looking_runs_nothing_and_changes_nothing(project, llama):
    project.configure(models=[{"name": "tiny", "path": str(llama)}], inputs={"words": [" bank"]})
    before = {path: path.read_bytes() for path in project.results.rglob("*") if path.is_file()}
    planned = project.run("-n").stdout
    assert "tiny: near" in planned and "publish to results/" in planned and "tiny: flip" not in planned
    graph = project.run("--dag").stdout
    assert 'label = "flip' in graph and 'label = "publish' in graph
    assert {path: path.read_bytes() for path in project.results.rglob("*") if path.is_file()} == before


@pytest.mark.parametrize(
    ("sent", "send"), [(signal.SIGINT, os.killpg), (signal.SIGTERM, os.kill), (signal.SIGKILL, os.kill)]
)
def test_a_stopped_run_does_not_wait_for_its_step_and_leaves_no_process(brief, sent, send):
    brief.write("steps/sleeping.py", HEAD + SLEEPING)
    with brief.start() as process:
        brief.wait_for(process, "asleep")
        family = psutil.Process(process.pid).children(recursive=True)
        send(process.pid, sent)
        said = process.communicate(timeout=120)[1]  # which waits for every process that holds the stream
    assert len(family) >= 3 and process.returncode != 0 and "Traceback" not in said
    assert all(one.status() == psutil.STATUS_ZOMBIE for one in psutil.wait_procs(family, timeout=1)[1])
    assert not list(brief.results.glob(".cache/sleeping/*.json"))


@pytest.mark.whole
def test_ctrl_c_while_the_hub_is_asked_gives_one_line(tmp_path, hub):
    hub.silent = True
    project = Project(tmp_path, **hub.environment(tmp_path / "hub")).configure(models=[{"name": "m", "repo": "a/b"}])
    with project.start() as process:
        while not hub.requests and process.poll() is None:
            time.sleep(0.02)
        os.killpg(process.pid, signal.SIGINT)
        said = process.communicate(timeout=120)[1]
    assert process.returncode == 1 and "Traceback" not in said and said.count("the run was stopped") == 1
