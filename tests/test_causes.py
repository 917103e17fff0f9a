"""Patching, ablation, neurons, copying and surprise, against whole passes and against published values."""

import json

import pytest
import torch
import yaml
from pytest import approx

from innerproduct.base.errors import UserError
from innerproduct.probe import patching, progress
from innerproduct.probe.loading import load
from tests.support import tiny
from tests.support.direct import measure, source_of
from tests.support.in_memory import PROMPT, model_of, run
from tests.support.project import DATA, assert_contains

TWIN = "I put my money in the river of Spain"
CASES = [
    {"prompt": PROMPT, "twin": TWIN, "target": " Paris", "rival": " king"},
    {"prompt": "The big bank is", "twin": "He big bank is", "target": " boat"},
    {"prompt": "The big bank is", "twin": "The big bank of", "target": " river", "rival": " doctor"},
]


@pytest.fixture(scope="module", params=tiny.FAMILIES)
def model(request):
    return model_of(request.param)


def by_whole_passes(model, cases):
    """One pass of the whole model for each patch and case."""
    examples = [model.tokens.example(c["prompt"], c["target"], c.get("rival"), twin=c["twin"]) for c in cases]
    caches = [model.run_with_cache(example.prompt)[1] for example in examples]

    def mean_lead(side, site=None, at=()):
        total = 0
        for example, cache in zip(examples, caches, strict=True):

            def hook(value, cache=cache):
                value[at] = cache[site][at]

            scores = model.run_with_hooks(getattr(example, side), {site: hook} if site else {})[0, -1].double()
            total += scores[example.target.id] - (scores[example.rival.id] if example.rival else scores.mean())
        return float(total) / len(examples)

    lead, twin_lead, every = mean_lead("prompt"), mean_lead("twin"), slice(None)

    def restored(name, block, *at):
        if (name, block) in model.sites:
            return approx(
                (mean_lead("twin", (name, block), at) - twin_lead) / (lead - twin_lead),
                abs=3e-5 / abs(lead - twin_lead),
            )
        return None

    blocks = [
        {"block": block, "mixer": restored("mixer_out", block), "feed_forward": restored("mlp_out", block)}
        | {"heads": [restored("z", block, every, every, head) for head in range(model.sites.heads(block))]}
        for block in model.sites.blocks("resid_pre")
    ]
    if len(lengths := {len(example.prompt) for example in examples}) == 1:
        for row in blocks:
            row["stream"] = [restored("resid_pre", row["block"], every, position) for position in range(max(lengths))]
    return {"lead": approx(lead, abs=1e-5), "twin_lead": approx(twin_lead, abs=1e-5), "blocks": blocks}


@pytest.fixture
def sweeps(monkeypatch):
    made, controls = [], patching._Sweep.controls
    monkeypatch.setattr(patching._Sweep, "controls", lambda sweep: made.append(sweep) or controls(sweep))
    return made


def assert_agrees(result, expected):
    assert {key: result[key] for key in expected} == expected and result["verdict"] == "within rounding"


def test_patching_gives_what_whole_passes_do(model, sweeps):
    assert_agrees(run("patch", model, twin=TWIN), by_whole_passes(model, [{**CASES[0], "rival": None}]))
    assert all(sweep.shortcuts and sweep.outputs for sweep in sweeps)


@pytest.mark.parametrize("family", ["gpt2", "lfm2", "mixtral", "gemma2"])
@pytest.mark.parametrize("cases", [CASES, CASES[1:]], ids=["two lengths", "one length"])
def test_patching_many_cases(family, cases):
    model = model_of(family)
    result = run(
        "patch_cases", model, cases=[*cases, {"prompt": "The", "target": " bank"}, {**CASES[0], "twin": PROMPT}]
    )
    assert_agrees(result, by_whole_passes(model, cases))
    assert [group["count"] for group in result["left_out"]] == [1, 1]


@pytest.mark.parametrize(("kept", "in_pass"), [(1, 1), (12_000, 10_000)])
def test_little_memory_changes_no_number(monkeypatch, kept, in_pass):
    model = model_of(num_hidden_layers=3)
    monkeypatch.setattr(patching, "KEPT_BYTES", kept)
    monkeypatch.setattr(patching, "PASS_BYTES", in_pass)
    assert_agrees(run("patch_cases", model, cases=CASES[1:]), by_whole_passes(model, CASES[1:]))


def test_shortcuts_are_dropped_where_a_block_leaves_something_for_a_later_one(sweeps):
    model, left = model_of(num_hidden_layers=3), {}
    first, _, last = model.module.model.layers
    first.mlp.register_forward_hook(lambda _, __, y: left.update(y=y))
    last.mlp.register_forward_pre_hook(lambda _, x: x[0] + left["y"])
    assert_agrees(run("patch_cases", model, cases=CASES[1:]), by_whole_passes(model, CASES[1:]))
    assert not any(sweep.shortcuts for sweep in sweeps)


def test_tokens_that_go_round_the_stream_fail_the_check():
    model, rows = model_of(), {}
    model.module.get_input_embeddings().register_forward_hook(lambda _, __, y: rows.update(y=y))
    model.module.model.layers[1].self_attn.register_forward_pre_hook(
        lambda _, x, given: (x, given | {"hidden_states": given["hidden_states"] + rows["y"]}), with_kwargs=True
    )
    result = run("patch", model, twin=TWIN)
    assert result["verdict"] == "different" and [*filter(result["findings"].get, ("unsound", "arrives"))] == ["unsound"]


def test_bad_twins_and_heads():
    model = model_of()
    with pytest.raises(UserError, match=r"inputs.twin is 2 tokens, \['The', ' bank'\], and its prompt is 9, \['I', "):
        run("patch", model, twin="The bank")
    with pytest.raises(UserError, match=r"inputs.cases\[1\].twin is 1 tokens"):
        run("patch_cases", model, cases=[CASES[0], {**CASES[0], "twin": "The"}])
    assert "nearly equal" in run("patch", model, twin=PROMPT)["skipped"]
    coarse = model_of("gptj", torch.bfloat16)
    coarse.module.lm_head.bias += 100  # as GPT-2's scores lie near -100
    assert "In bfloat16, rounding" in run("patch", coarse, twin=TWIN)["skipped"]
    assert "has no twin" in run("patch", model)["skipped"]
    assert run("patch", model, prompt="The capital of France is")["twin_tokens"][3] == " Spain"
    for head, has in (("1.4", "block 1 has heads 0 to 3"), ("2.0", "its blocks with heads are 0, 1")):
        with pytest.raises(UserError, match=f"inputs.heads names {head}, which this model lacks: {has}"):
            run("ablate", model, heads=[head])


def test_a_long_sweep_says_how_long_is_left(monkeypatch, capsys):
    monkeypatch.setattr(progress, "SECONDS_BETWEEN", 0)
    run("patch_cases", model_of(), cases=CASES)
    assert "% done, about" in capsys.readouterr().err


def test_ablation_is_zeroing_columns(model):
    result = run("ablate", model, text=TWIN)
    if model.module.config.model_type == "mamba":
        assert "no heads" in result["skipped"]
        return
    largest = run("split", model)["largest"][:3]
    assert [row["head"] for row in result["heads"]] == [f"{head['block']}.{head['head']}" for head in largest]
    edited = model_of(model.module.config.model_type)
    for head in largest:
        layer = edited.sites.taps["z", head["block"]].module
        (layer.weight if isinstance(layer, torch.nn.Linear) else layer.weight.T).chunk(4, 1)[head["head"]].zero_()
    edited.forget()
    ids = torch.tensor([model.tokenizer.encode(TWIN)])
    for tried, found in ((model, result), (edited, result["together"])):
        loss = torch.nn.functional.cross_entropy(tried.module(ids).logits[0, :-1], ids[0, 1:])
        assert (found["lead"], found["loss"]) == approx((run("split", tried)["lead"], float(loss)), abs=2e-5)


def test_the_neurons_shares_add_up_to_their_blocks():
    for family in tiny.FAMILIES.keys() - {"mamba"}:
        model = model_of(family)
        for name, bias in model.module.named_parameters():
            if name.endswith("bias") and any(part in name for part in ("mlp", "fc2")):
                bias.zero_()  # a bias is no neuron's
        example = model.tokens.example(PROMPT, " Paris")
        parts, shares = [*model.neuron_shares(example)], model.split(example).feed_forward
        found = {block: sum(float(part.shares.sum()) for part in parts if part.block == block) for block in shares}
        assert found == approx(shares, abs=2e-5), family


@pytest.mark.parametrize("family", ["gpt_oss", "deepseek_v3"])
def test_an_experts_neuron_is_named_by_its_matrix(family):
    result = run("neurons", model_of(family))
    assert not result["unsplit_blocks"] and any("experts" in row.get("expert", "") for row in result["largest"])
    assert "no feed-forward" in run("neurons", model_of("mamba"))["skipped"]


def test_losses_in_parts_are_the_models_own(model, monkeypatch):
    monkeypatch.setattr("innerproduct.probe.scoring.SCORES_AT_ONCE", 3 * 512)
    ids = torch.tensor(model.tokenizer.encode(TWIN))
    expected = torch.nn.functional.cross_entropy(model.module(ids[None]).logits[0, :-1], ids[1:], reduction="none")
    result = run("surprise", model, text=TWIN)
    assert result["losses"] == approx(expected.tolist(), abs=1e-5) and result["tokens"] == 8


def test_default_inputs_fit_any_model(model):
    copying, surprise = run("copying", model), run("surprise", model)
    assert copying["length"] == min(100, (model.tokens.context or 200) // 2) and copying["findings"]["no_gain"]
    assert [row["block"] for row in copying["blocks"]] == model.anatomy([5, 6]).attending_blocks
    assert surprise["text_cut"] == (model.tokens.context is not None)


def test_a_streamed_model_gives_the_same_numbers(tmp_path, monkeypatch):
    source = source_of(tiny.save(tmp_path, tiny.module("deepseek_v3")))
    whole = load(source)
    monkeypatch.setattr("innerproduct.sources.fit.blocks_that_stay", lambda *_: 0)
    streamed = load(source)
    assert streamed.streamed
    for step in ("patch", "ablate", "neurons", "copying", "surprise"):
        assert "skipped" not in (result := run(step, whole, twin=TWIN)) and run(step, streamed, twin=TWIN) == result


@pytest.mark.real
@pytest.mark.parametrize("name", ["gpt2", "smollm2-instruct"])
def test_real_models(name):
    config = yaml.safe_load((DATA / "causes.yaml").read_text())
    [entry] = (entry for entry in config["models"] if entry["name"] == name)
    source = source_of(repo=entry["repo"], revision=entry["revision"])
    expected = json.loads((DATA / "causes.json").read_text())["models"][name]
    assert_contains({step: measure(step, source, **config["inputs"]) for step in expected}, expected)
