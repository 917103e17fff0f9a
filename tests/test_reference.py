"""Real architectures and real weights, against numbers that were worked out without this project."""

import json
import sys

import pytest
import torch
import transformers
import yaml

from innerproduct.base.paths import ARCHITECTURES, PUBLISHED_CLAIMS
from tests.support import tiny
from tests.support.direct import measure, source_of
from tests.support.project import DATA, Project, assert_contains

# A child forked from this process would report this process's peak as its own, so a small one stands between.
PEAK = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == 'darwin' else 1024))"
)


def test_architectures_are_exact_and_take_little_memory(project):
    command = project.snakemake_command("--configfile", DATA / "architectures.yaml")
    peak = int(project.call(sys.executable, "-c", PEAK, *command).stdout)
    assert_contains(project.numbers, json.loads((DATA / "architectures.json").read_text()), exact=True)
    assert peak < 1.5e9
    assert project.numbers["models"]["mixtral"]["work"]["active_parameters"] == 12_879_925_248
    assert not (project.results / "models" / "tiny").exists()


@pytest.mark.real
def test_scores_in_bfloat16_are_equal_without_being_bit_equal():
    entry = yaml.safe_load((DATA / "real-models.yaml").read_text())["models"][0]
    source = source_of(repo=entry["repo"], revision=entry["revision"], dtype="bfloat16")
    dot = measure("dot", source)
    assert dot["equal"] and dot["gap"] > 1e-4
    assert dot["score"] % 0.0625 == dot["sum_in_dtype"] % 0.0625 == 0


@pytest.mark.real
def test_half_precision_ties_go_by_id_and_spare_rows_are_counted():
    source = source_of(repo="EleutherAI/pythia-70m", dtype="bfloat16")
    rank, tokenize = measure("rank", source), measure("tokenize", source)
    assert rank["top_has_ties"] and rank["score_spacing"] == 8
    assert rank["top"] == sorted(rank["top"], key=lambda token: (-token["score"], token["id"]))
    assert (rank["scores"], tokenize["spare_rows"]) == (50_304, 50_304 - 50_277)


@pytest.fixture(scope="module")
def lfm2(tmp_path_factory, built):
    """LFM2.5-230M's full size and dtype, with random weights. Lesson A's claims are pointed at it by name."""
    project = built.copy_to(tmp_path_factory.mktemp("lfm2") / "project")
    config = transformers.AutoConfig.from_pretrained(ARCHITECTURES / "LFM2.5-230M.json")
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    tiny.save(project.folder / "random", model, bos=True)
    claims = yaml.safe_load((PUBLISHED_CLAIMS / "lesson-a-weights.yaml").read_text())
    kept = {key: value for key, value in claims.items() if key not in ("repo", "revision")}
    project.write("claims.yaml", yaml.safe_dump({**kept, "model": "random"}))
    entry = {"name": "random", "path": "random", "dtype": "bfloat16"}
    project.configure(models=[entry], claims=["claims.yaml"], published_claims=False).run()
    return project.numbers


def test_lfm2_at_full_size(lfm2):
    model = lfm2["models"]["random"]
    assert not [step for step, result in model.items() if "failed" in result]
    skipped = {step: result["skipped"] for step, result in model.items() if "skipped" in result}
    del skipped["patch_cases"]  # it is not listed
    # Random weights hardly tell France from Spain.
    assert skipped.keys() <= {"patch"} and all("nearly equal" in reason for reason in skipped.values())
    assert [model["project"][key] for key in ("matrices", "matching", "with_bias")] == [83, 83, 0]
    assert model["flip"]["square"] == 20
    assert model["rows"]["matrix"] == "model.layers.0.feed_forward.w1"
    assert model["flip"]["first"]["matrix"] == "model.layers.0.conv.out_proj"
    assert model["tokenize"]["begins_with_bos"] and model["source"]["dtype"] == "bfloat16"


def test_every_claim_about_lfm2s_weights_names_a_number_that_is_produced(lfm2):
    claims = {claim["id"]: claim for claim in lfm2["claims"]}
    assert len(claims) > 100
    assert not [name for name, claim in claims.items() if claim["verdict"] == "not run" or claim["measured"] is None]
    # What follows from the architecture must hold on any weights, and what was learnt must not.
    structural = [name for name in claims if name.startswith(("a/project/", "a/batch/", "a/flip/square", "a/prompt/"))]
    assert {claims[name]["verdict"] for name in structural} == {"reproduced"}
    assert claims["a/rank/1/score"]["verdict"] == claims["a/pairs/big-large"]["verdict"] == "differs"


@pytest.mark.real
def test_a_fresh_folder_needs_no_lock_for_pinned_commits(tmp_path):
    project = Project(tmp_path / "empty")
    project.run("-n", "--configfile", DATA / "real-models.yaml")
    assert [path.name for path in project.folder.iterdir() if path.name != ".snakemake"] == []
