"""Revisions, the lock, and each way in which fetching fails, against a hub on loopback."""

import json
import shutil
from pathlib import Path

import pytest
from huggingface_hub import constants, hf_hub_download

from innerproduct.base.errors import UserError
from innerproduct.config.addresses import Address, read_address
from innerproduct.config.entries import read_entries
from innerproduct.reader import load_for_reader
from innerproduct.sources import hub as asking
from innerproduct.sources.fetch import fetch
from innerproduct.sources.resolve import Resolver
from innerproduct.sources.typed import model_entry, resolve_typed
from tests.support import gguf_files, tiny
from tests.support.direct import INPUTS, measure, source_of
from tests.support.folders import save_adapter, save_own_code


@pytest.fixture
def here(hub, tmp_path, monkeypatch):
    hub.serve_this_process(monkeypatch, tmp_path / "hub")
    hub.pauses = []
    monkeypatch.setattr(asking, "sleep", hub.pauses.append)
    monkeypatch.setattr(asking, "LISTING_SECONDS", 1)
    return hub


FIRST_AND_LAST = '{% include "overview.md" %}\n\n{% include "appendix/provenance.md" %}'


@pytest.fixture
def online(project, hub, tmp_path):
    project.environment |= hub.environment(tmp_path / "hub")
    project.without_presentation().write("templates/report.md", FIRST_AND_LAST)
    return project


def resolve(inputs=INPUTS, how=None, **entry):
    resolver = Resolver(inputs)
    [source] = resolver.resolve(read_entries([{"name": "m", "repo": "lab/model", **entry}]), **how or {})
    resolver.lock.save()
    return source


def refusal(**entry):
    with pytest.raises(UserError) as caught:
        resolve(**entry)
    return str(caught.value)


def downloaded(hub):
    return {request.split("/", 5)[5] for request in hub.requests if request.startswith("GET /lab")}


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


def test_revisions_are_followed_and_equal_weights_are_called_identical(online, hub, llama, tmp_path):
    hub.commit("lab/model", tiny.save(tmp_path / "early", tiny.module(seed=1)), "1.10")
    hub.commit("lab/model", llama, "v1")
    hub.commit("lab/model", llama, "refs/pr/2", **{"README.md": b"only this is new"})
    online.write(
        "config.yaml",
        "models: [{name: m, repo: lab/model, revisions: [1.10, v1, refs/pr/2], steps: [rank, checkpoint]}]",
    )
    online.run()
    assert list(online.numbers["models"]) == ["m@1.10", "m@v1", "m@refs/pr/2"]
    assert online.numbers["identical_weights"] == [["m@v1", "m@refs/pr/2"]]
    assert "m@v1 and m@refs/pr/2 have identical weights" in online.prose[:3000]
    assert '"refs/pr/2"' in (online.results / "series/m/series.csv").read_text()


@pytest.mark.parametrize(
    ("fault", "entry", "message"),
    [
        ({"gated": {"lab/model"}}, {}, "is gated"),
        ({}, {"repo": "lab/other"}, "was not found"),
        ({}, {"revision": "v9"}, "has no revision 'v9'"),
        ({"status": 429}, {}, "rate limit"),
        ({"status": 403}, {}, "refused access"),
        ({"status": 500}, {}, "HTTP 500"),
        (
            {"first_answers": [(401, {"X-Error-Message": "Invalid credentials in Authorization header"})]},
            {},
            "token is",
        ),
        ({"first_answers": [(401, {"X-Error-Message": "Invalid username or password."})]}, {}, "was not found"),
        ({"silent": True}, {}, "did not answer in time"),
    ],
)
def test_each_failure_has_its_own_message(here, llama, fault, entry, message):
    here.commit("lab/model", llama, "main")
    vars(here).update(fault)
    assert message in refusal(**entry)


def test_a_busy_hub_is_asked_again_when_it_says_unless_that_is_long(here, llama):
    commit = here.commit("lab/model", llama, "main")
    here.first_answers = [(429, {"RateLimit": '"api";r=0;t=280'})]
    assert "rate limit" in refusal() and here.pauses == []
    here.first_answers = [(429, {"Retry-After": "7"}), (503, {}), (429, {"RateLimit": '"api";r=0;t=20'})]
    assert resolve().commit == commit and here.pauses == [7, 1, 20]


def test_a_failure_in_xet_is_a_message_that_an_optional_model_outlives(here, llama, monkeypatch):
    def fail(*_, **__):
        raise RuntimeError("Data processing error: CAS service error")

    here.commit("lab/model", llama, "main")
    resolve(how={"download": False})
    monkeypatch.setattr(asking, "hf_hub_download", fail)
    assert "model.safetensors could not be downloaded" in refusal()
    assert "HF_HUB_DISABLE_XET" in resolve(optional=True, how={"download": False}).reason


def test_a_cached_commit_works_offline_and_no_other_stands_in(here, llama):
    cached, other = here.commit("lab/model", llama, "main"), here.commit("lab/model", llama)
    resolve(revision=cached)
    here.close()
    assert resolve(revision=cached).identity == cached
    for revision in (other, "main"):
        assert "no network" in refusal(revision=revision)


@pytest.mark.parametrize("outage", ["offline", "closed", 503, 500])
@pytest.mark.parametrize("seen_by", ["innerproduct", "transformers"])
def test_without_the_hub_a_branch_is_the_commit_that_it_was_last_seen_at(here, llama, monkeypatch, outage, seen_by):
    commit = here.commit("lab/model", llama, "main")
    typed = model_entry("m", "lab/model")
    if seen_by == "innerproduct":
        resolve_typed(typed)
    for file in llama.iterdir() if seen_by == "transformers" else []:
        hf_hub_download("lab/model", file.name)
    here.commit("lab/model", llama, "main")
    if outage == "closed":
        here.close()
    here.status = outage if isinstance(outage, int) else None
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", outage == "offline")
    [source] = resolve_typed(typed)
    assert source.commit == commit and not source.lacks_files


@pytest.mark.parametrize(
    ("typed", "file"),
    [
        ("lab/model:Q8_0", "m-Q8_0.gguf"),
        ("hf.co/lab/model:f16", "m.F16.gguf"),
        ("hf.co/lab/model:Q4_0", "m-00001-of-00003.gguf"),
        ("lab/model/Q4_0/m-00002-of-00003.gguf", "m-00001-of-00003.gguf"),
        ("https://huggingface.co/lab/model/m-Q8_0.gguf@main", "m-Q8_0.gguf"),
    ],
)
def test_a_gguf_model_is_named_as_llama_cpp_and_ollama_name_it(here, tmp_path, typed, file):
    (repo := tmp_path / "repo" / "Q4_0").mkdir(parents=True)
    gguf_files.save(repo / "m.gguf", kind="Q4_0", split_max_tensors=8)
    for name in ("m-Q8_0.gguf", "m.F16.gguf", "m-BF16.gguf", "mmproj-F16.gguf"):
        gguf_files.save(repo.parent / name)
    here.commit("lab/model", repo.parent, "main")
    [source] = resolve_typed(model_entry("m", typed))
    assert source.file == file and {name.rpartition("/")[2] for name in downloaded(here)} == set(source.files)
    assert "no file for the tag 'Q4'. Name one by its whole path: Q4_0/m-0" in refusal(repo="lab/model:Q4")


@pytest.mark.parametrize("key", ["general.architecture", "tokenizer.ggml.pre"])
def test_a_gguf_model_that_is_not_read_is_refused_before_its_download(here, tmp_path, key):
    (repo := tmp_path / "repo").mkdir()
    gguf_files.save(repo / "m.gguf", gguf_files.module(intermediate_size=1024), metadata={key: "novel"})
    here.commit("lab/model", repo, "main")
    assert "'novel'" in refusal() and not downloaded(here)


def test_a_commit_that_was_cached_without_its_stop_tokens_works_offline_and_gains_them_online(here, llama):
    commit = here.commit("lab/model", llama, "main")
    stops = Path(resolve().folder, "generation_config.json")
    stops.unlink()
    shutil.rmtree(constants.HF_ASSETS_CACHE)
    here.status = 403
    offline = resolve()
    assert not offline.listed and offline.commit == commit != offline.identity and measure("rank", offline)["top"]
    here.status = None
    assert resolve().identity == commit and stops.is_file()


@pytest.mark.parametrize("listed", [True, False])
def test_offline_a_shard_that_is_not_cached_is_named(here, tmp_path, listed):
    here.commit("lab/model", tiny.save(tmp_path / "sharded", max_shard_size="90KB"), "main")
    shard = resolve().paths[1]
    shard.unlink()
    if not listed:
        shutil.rmtree(constants.HF_ASSETS_CACHE)
    here.close()
    assert f"the cache lacks {shard.name}: the Hub cannot be reached" in refusal()


def test_only_what_is_needed_is_downloaded(here, llama):
    spare = dict.fromkeys(["pytorch_model.bin", "onnx/model.safetensors", "own.py"], b"x")
    here.commit("lab/model", llama, "main", **spare, **{"additional_chat_templates/tools.jinja": b"x"})
    resolve(weights=False)
    assert downloaded(here) == {"config.json"}
    assert "context of 64 tokens" in refusal(inputs={"prompt": "x " * 99})
    small = {"config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json"}
    small.add("additional_chat_templates/tools.jinja")
    planned = resolve(how={"download": False})
    assert downloaded(here) == small and planned.not_read == ["pytorch_model.bin"]
    fetch(planned)
    assert downloaded(here) == {*small, "model.safetensors"}
    assert measure("rank", planned) == measure("rank", source_of(llama)) and planned.identity == resolve().identity


def test_subfolders_and_gguf_files_of_one_commit_are_told_apart(here, llama, tmp_path):
    repo = tmp_path / "repo"
    shutil.copytree(llama, repo / "final")
    tiny.save(repo / "early", tiny.module(seed=1))
    (repo / "q8").mkdir()
    first = gguf_files.save(repo / "q8/m.gguf", gguf_files.module("llama"), kind="Q8_0", split_max_tensors=8)
    here.commit("lab/model", repo, "main")
    assert "`subfolder`: early, final, q8" in refusal() and "Did you mean 'final'?" in refusal(subfolder="finel")
    assert resolve(file=f"q8/{first.name}", how={"download": False, "dry_run": True}).to_download
    assert not any(name.endswith(".gguf") for name in downloaded(here))
    final, early = resolve(repo="https://huggingface.co/lab/model/tree/main/final"), resolve(subfolder="early")
    q8 = resolve(file=f"q8/{first.name}", how={"download": False})
    assert len({final.identity, early.identity, q8.identity}) == 3 and len(q8.files) > 1
    assert measure("rank", final) == measure("rank", source_of(llama)) != measure("rank", early)
    assert measure("rank", q8) == measure("rank", source_of(first))


def test_an_adapters_own_base_goes_through_the_lock(here, llama, tmp_path):
    first = here.commit("lab/base", llama, "main")
    merged = save_adapter(tmp_path / "lora", "lab/base")
    here.commit("lab/model", tmp_path / "lora", "main")
    planned = resolve(how={"download": False})
    here.commit("lab/base", tiny.save(tmp_path / "later", tiny.module(seed=1)), "main")
    assert resolve().pins["lab/base", "main"] == first and resolve().identity == planned.identity
    assert measure("dot", planned)["score"] == pytest.approx(measure("dot", source_of(merged))["score"], abs=1e-5)
    save_adapter(tmp_path / "lost", "lab/gone")
    with pytest.raises(UserError, match=r"its base 'lab/gone' cannot be used: .*not found.*as `base`"):
        source_of(tmp_path / "lost")


def test_code_in_another_repo_is_taken_from_its_locked_commit(here, llama, tmp_path):
    here.commit("lab/code", save_own_code(tmp_path / "code", llama, factor=2), "main")
    here.commit("lab/model", save_own_code(tmp_path / "model", llama, factor=5, repo="lab/code--"), "main")
    resolve(trust_remote_code=True)
    here.commit("lab/code", save_own_code(tmp_path / "later", llama, factor=3), "main")
    here.requests.clear()
    score = measure("dot", resolve(trust_remote_code=True))["score"]
    assert score == 2 * measure("dot", source_of(llama))["score"] and here.requests == []


@pytest.mark.parametrize(
    ("pasted", "address"),
    [
        ("a/b/tree/refs%2Fpr%2F1", ("a/b", "refs/pr/1")),
        ("a/b/tree/refs/pr/1/final", ("a/b", "refs/pr/1", "final")),
        ("gpt2/tree/main", ("gpt2", "main")),
        ("gpt2", ("gpt2",)),
        ("a/b/?library=transformers", ("a/b",)),
        ("a/b/discussions/3", ("a/b",)),
        ("a/tree/tree/v1/x/y%20z/", ("a/tree", "v1", "x/y z")),
        ("gpt2/blob/main/m.gguf", ("gpt2", "main", None, "m.gguf")),
        ("a/b/q/m.gguf", ("a/b", None, "q", "m.gguf")),
        ("a/b/blob/main/config.json", ("a/b", "main")),
        ("a/b/resolve/main/q/m-Q8_0.gguf?download=true", ("a/b", "main", "q", "m-Q8_0.gguf")),
    ],
)
@pytest.mark.parametrize("host", ["https://huggingface.co", "hf.co"])
def test_pasted_addresses(host, pasted, address):
    assert read_address("repo", f"{host}/{pasted}") == Address(*address)


def test_an_optional_model_falls_back_and_load_takes_the_next(here, llama, monkeypatch, capsys):
    commit = here.commit("lab/model", llama, "main")
    absent = {"repo": "lab/absent", "optional": True}
    models = [{"name": "gone", **absent}, {"name": "outline", **absent, "architecture": str(llama / "config.json")}]
    models += [{"name": "m", "repo": "lab/model"}, {"name": "own", "path": str(llama)}]
    sources = Resolver(INPUTS).resolve(read_entries(models))
    assert [source.status for source in sources] == ["unavailable", "shapes-only", "measured", "measured"]

    Path("config.yaml").write_text(json.dumps({"models": models}))
    tokenizer, module = load_for_reader()
    said = capsys.readouterr().err
    assert "gone could not be fetched" in said and f"Loaded m: lab/model at {commit}" in said
    best = module(**tokenizer(INPUTS["prompt"], return_tensors="pt")).logits[0, -1].max()
    assert float(best) == pytest.approx(measure("rank", sources[2])["top"][0]["score"], abs=1e-5)
    monkeypatch.setenv("INNERPRODUCT_MODEL", "own")
    assert load_for_reader() and "Loaded own" in capsys.readouterr().err
    monkeypatch.setenv("INNERPRODUCT_MODEL", "onw")
    with pytest.raises(SystemExit, match=r"Did you mean 'own'\?"):
        load_for_reader()
