"""The steps that work a block's parts by hand, against layers that are known by name, and against tampered models."""

import pytest
import torch

from innerproduct.base.errors import DoesNotApply
from innerproduct.config.steps import import_step
from innerproduct.probe.model import Model
from innerproduct.results.outcome import plain
from tests.support import tiny

PROMPT, TARGET = "The capital of France is", " Paris"
CENTRING = {"gpt2", "gpt_neox", "gptj", "opt", "bloom", "falcon", "phi", "cohere"}
ROTATION = {**dict.fromkeys(["gpt2", "opt", "bloom", "jamba"], "not_turned"), "deepseek_v3": "unexplained"}
CONVOLVING = {"lfm2", "qwen3_next", "mamba", "jamba", "falcon_h1"}
BEND = {
    **dict.fromkeys(["gemma2", "gemma3_text", "gpt2", "gpt_neox", "gptj", "bloom", "falcon", "phi"], "GELU"),
    "opt": "ReLU",
}
NO_DENSE_PART = {"qwen3_moe", "mixtral", "gpt_oss", "mamba"}


def model_of(family="llama", dtype=torch.float32, **changes):
    return Model(tiny.module(family, **changes).to(dtype), tiny.tokenizer())


def measure(step, model, prompt=PROMPT, target=TARGET):
    return plain(import_step(step).measure(model, prompt, target).numbers)


def small(step):
    return plain(import_step(step).measure().numbers)


def holding(result):
    return {name for name, holds in result["findings"].items() if holds}


@pytest.mark.parametrize(
    ("family", "dtype"),
    [*((family, "float32") for family in tiny.FAMILIES), *((f, "bfloat16") for f in ("lfm2", "gemma2", "gpt2"))],
)
def test_each_part_is_worked_or_does_not_apply(family, dtype):
    model = model_of(family, getattr(torch, dtype))
    norm = holding(measure("norm", model))
    assert "matches" in norm and ("centres" in norm, "elsewhere" in norm) == (family in CENTRING, family == "olmo2")

    if family in NO_DENSE_PART:
        with pytest.raises(DoesNotApply, match=r"experts|no feed-forward part"):
            measure("feed_forward", model)
    else:
        part = measure("feed_forward", model)
        assert "matches" in holding(part) and part["bend"] == BEND.get(family, "SiLU")
        assert part["gated"] == (family not in CENTRING - {"cohere"})

    if family in CONVOLVING:
        convolution = measure("convolution", model)
        assert holding(convolution) == {"matches"} and convolution["terms"][-1]["token"] == " is"
        assert convolution["ours"] == pytest.approx(convolution["own"], rel=0.02)
    else:
        with pytest.raises(DoesNotApply, match="no convolution"):
            measure("convolution", model)

    if family != "mamba":
        assert ROTATION.get(family, "turned") in holding(measure("attention", model)["rotation"])
    assert ("position_added" in holding(measure("order", model))) == (family == "gpt2")
    assert {"agrees", "agrees_roughly" if dtype == "bfloat16" else "agrees"} & holding(measure("sentence", model))


@pytest.mark.parametrize("family", ["llama", "qwen3"])
def test_the_product_before_the_turn_is_that_of_the_named_layers(family):
    model, made = model_of(family), {}
    result = measure("attention", model)
    worked, turn = result["worked"], result["rotation"]
    attention = model.module.model.layers[worked["block"]].self_attn
    for side in "qk":
        layer = getattr(attention, f"{side}_norm", getattr(attention, f"{side}_proj"))
        layer.register_forward_hook(lambda _, __, y, side=side: made.update({side: y.reshape(5, -1, 8)}))
    model.scores(model.tokens.encode(PROMPT))
    q, k = made["q"][-1, worked["head"]], made["k"][worked["top"]["position"], worked["head"] // 2]
    assert turn["product_before"] == pytest.approx(float(q @ k), rel=1e-5)
    assert turn["product_after"] == pytest.approx(worked["top"]["product"], rel=1e-5)


def test_a_turn_by_other_angles_is_not_called_explained():
    model = model_of()
    model.module.model.rotary_emb.register_forward_pre_hook(
        lambda _, a, k: ((a[0],), {"position_ids": 2 * k["position_ids"]}), with_kwargs=True
    )
    assert holding(measure("attention", model)["rotation"]) == {"unexplained"}


def test_one_token_shows_neither_a_turn_nor_a_pull():
    result = measure("attention", model_of(), prompt="The")
    assert (holding(result["rotation"]), holding(result["first_token"])) == ({"one_token"}, {"too_short"})


def test_a_part_that_does_something_else_is_not_confirmed():
    model = model_of("lfm2")
    block = model.module.model.layers[0]
    block.operator_norm.register_forward_hook(lambda _, __, y: y * 1.001)
    assert "different" in holding(measure("norm", model))
    block.feed_forward.w2.register_forward_hook(lambda _, __, y: y + 0.01)
    assert "different" in holding(measure("feed_forward", model))
    block.feed_forward.w2.register_forward_pre_hook(lambda _, x: x[0] * 1.001)
    with pytest.raises(DoesNotApply, match="none of the bends"):
        measure("feed_forward", model)


def test_a_sentence_is_what_transformers_generates_and_stops_at_the_context():
    model = model_of()
    ids = torch.tensor([model.tokens.encode(PROMPT)])
    wanted = model.module.generate(ids, max_new_tokens=6, do_sample=False)[0, 5:].tolist()
    assert [row["id"] for row in measure("sentence", model)["written"]] == wanted
    assert len(measure("sentence", model_of("gpt2", max_position_embeddings=6))["written"]) == 2


def test_a_model_that_looks_ahead_reads_its_own_sentence_otherwise():
    model = model_of()
    model.module.model.layers[0].mlp.register_forward_hook(lambda _, __, y: y + y[:, -1:])
    assert "disagrees" in holding(measure("sentence", model))


def test_coarse_scores_do_not_show_that_order_hardly_matters():
    model = model_of("phi", torch.bfloat16)
    model.module.lm_head.bias += 1000
    assert holding(measure("order", model)) == {"cannot_tell"}


def test_the_sliders_summary_of_the_other_tokens_gives_the_true_chances():
    result = measure("chances", model_of())
    assert sum(count for _, count in result["rest"]) == result["count"] - len(result["top"])
    rest, top = torch.tensor(result["rest"]), torch.tensor([row["score"] for row in result["top"]])
    for temperature, others in zip(result["temperatures"], result["others"], strict=True):
        weight = (rest[:, 1] * (rest[:, 0] / temperature).exp()).sum()
        assert float(weight / (weight + (top / temperature).exp().sum())) == pytest.approx(others, abs=1e-3)


def test_the_small_loops_agree_with_pytorch():
    functional, attend, convolve = torch.nn.functional, small("attend"), small("convolve")
    q, k, v = (torch.tensor(rows).float() for rows in ([attend["query"]], attend["keys"], attend["values"]))
    assert attend["output"] == pytest.approx(functional.scaled_dot_product_attention(q, k, v)[0].tolist())
    assert small("rotate")["reversed"] == pytest.approx(attend["output"])

    x, weights = (torch.tensor([[convolve[key]]]).float() for key in ("numbers", "weights"))
    assert convolve["outputs"] == functional.conv1d(x, weights, padding=2)[0, 0, :4].tolist()
    for case in small("normalise")["cases"]:
        assert case["normalised"] == pytest.approx(functional.rms_norm(torch.tensor(case["x"]).float(), [2]).tolist())

    descent = small("descent")
    assert [row["slope"] for row in descent["weights"]] == pytest.approx(
        [row["pytorch"] for row in descent["weights"]], abs=1e-6
    )
    assert descent["after"]["loss"] < descent["before"]["loss"]
