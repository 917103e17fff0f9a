"""Revisions, the lock, and each way in which fetching fails, against a hub on loopback."""

import json
import sys

import pytest

from tests.support import tiny
from tests.support.project import REPO, Project

RESOLVE = (
    "from innerproduct.config.settings import load_config; from innerproduct.sources.resolve import Resolver\n"
    "from innerproduct.base.errors import UserError; config = load_config()\n"
    "try: print(Resolver(config.inputs).resolve(config.models)[0].commit)\n"
    "except UserError as error: raise SystemExit(f'Error: {error}')"
)


@pytest.fixture
def online(project, hub, tmp_path):
    project.environment |= hub.environment(tmp_path / "hub")
    return project


def resolve(project, status=0, inputs=None, **entry):
    project.configure(models=[{"name": "m", "repo": "lab/model", **entry}], inputs=inputs or {})
    return project.call(sys.executable, "-c", RESOLVE, status=status, timeout=50)


def test_the_report_stays_put_until_update_moves_the_lock(online, hub, llama, tmp_path):
    first = hub.commit("lab/model", llama, "main")
    online.configure(models=[{"name": "m", "repo": "https://huggingface.co/lab/model"}]).run("-n")
    assert not (online.folder / "models.lock").exists()
    assert not any(request.startswith("GET") and "safetensors" in request for request in hub.requests)
    online.run()
    before = online.outputs()
    second = hub.commit("lab/model", tiny.save(tmp_path / "later", tiny.module(seed=1)), "main")
    hub.requests.clear()
    assert online.run().jobs == [] and hub.requests == [] and online.outputs() == before

    assert f"moved from {first} to {second}" in online.command("update", "--dry-run").stdout
    assert first in (online.folder / "models.lock").read_text()
    assert f"moved from {first} to {second}" in online.command("update").stdout
    online.run()
    assert online.numbers["models"]["m"]["source"]["commit"] == second and second in online.prose


def test_revisions_are_plotted_and_equal_weights_are_called_identical(online, hub, llama, tmp_path):
    hub.commit("lab/model", tiny.save(tmp_path / "early", tiny.module(seed=1)), "1.10")
    hub.commit("lab/model", llama, "v1")
    hub.commit("lab/model", llama, "refs/pr/2", **{"README.md": b"only this is new"})
    online.write("config.yaml", "models: [{name: m, repo: lab/model, revisions: [1.10, v1, refs/pr/2]}]")
    online.run()
    assert list(online.numbers["models"]) == ["m@1.10", "m@v1", "m@refs/pr/2"]
    assert online.numbers["identical_weights"] == [["m@v1", "m@refs/pr/2"]]
    assert "m@v1 and m@refs/pr/2 have identical weights" in online.prose[:3000]
    assert ">refs/pr/2<" in (online.results / "across/revisions/series-1.svg").read_text()


@pytest.mark.parametrize(
    ("fault", "entry", "message"),
    [
        ({"gated": {"lab/model"}}, {}, "is gated"),
        ({}, {"repo": "lab/other"}, "was not found"),
        ({}, {"revision": "v9"}, "has no revision 'v9'"),
        ({"status": 429}, {}, "rate limit"),
        ({"status": 403}, {}, "refused access"),
        ({"status": 500}, {}, "HTTP 500"),
        ({"silent": True}, {}, "did not answer in time"),
    ],
)
def test_each_failure_has_its_own_message(hub, llama, tmp_path, fault, entry, message):
    hub.commit("lab/model", llama, "main")
    vars(hub).update(fault)
    assert message in resolve(Project(tmp_path, **hub.environment(tmp_path / "hub")), status=1, **entry).refusal()


def test_a_cached_commit_works_offline_and_no_other_stands_in(hub, llama, tmp_path):
    project = Project(tmp_path, **hub.environment(tmp_path / "hub"))
    cached, other = hub.commit("lab/model", llama, "main"), hub.commit("lab/model", llama)
    resolve(project, revision=cached)
    hub.close()
    assert resolve(project, revision=cached).stdout.strip() == cached
    for revision in (other, "main"):
        assert "no network" in resolve(project, status=1, revision=revision).refusal()


def test_only_what_is_needed_is_downloaded(hub, llama, tmp_path):
    project = Project(tmp_path, **hub.environment(tmp_path / "hub"))
    hub.commit("lab/model", llama, "main", **{"pytorch_model.bin": b"x", "onnx/model.safetensors": b"x", "own.py": b""})

    def downloaded():
        return {request.rpartition("/")[2] for request in hub.requests if request.startswith("GET /lab")}

    resolve(project, weights=False)
    assert downloaded() == {"config.json"}
    assert "context of 64 tokens" in resolve(project, status=1, inputs={"prompt": "x " * 99}).refusal()
    assert downloaded() == {"config.json", "tokenizer.json", "tokenizer_config.json"}
    resolve(project)
    assert downloaded() == {"config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"}


def test_an_optional_model_falls_back_and_load_takes_the_next(online, hub, llama):
    commit = hub.commit("lab/model", llama, "main")
    absent = {"repo": "lab/absent", "optional": True}
    models = [{"name": "gone", **absent}, {"name": "outline", **absent, "architecture": str(llama / "config.json")}]
    online.configure(models=[*models, {"name": "m", "repo": "lab/model"}, {"name": "own", "path": str(llama)}])
    assert "gone could not be fetched" in online.run().stderr
    assert [model["status"] for model in online.numbers["models"].values()][:3] == [
        "unavailable",
        "shapes-only",
        "measured",
    ]
    assert online.run().jobs == []

    online.environment["PYTHONPATH"] = str(REPO)
    script = "from load import tok, model; print(model(**tok('The capital of France is', return_tensors='pt')).logits[0, -1].max().item())"  # noqa: E501
    loaded = online.call(sys.executable, "-c", script)
    assert f"Loaded m: lab/model at {commit}" in loaded.stderr
    assert json.loads(loaded.stdout) == pytest.approx(
        online.numbers["models"]["m"]["rank"]["top"][0]["score"], abs=1e-5
    )
    online.environment["INNERPRODUCT_MODEL"] = "own"
    assert "Loaded own" in online.call(sys.executable, "-c", "import load").stderr
    online.environment["INNERPRODUCT_MODEL"] = "onw"
    assert "Did you mean 'own'?" in online.call(sys.executable, "-c", "import load", status=1).refusal()
