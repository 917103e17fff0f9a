"""The split, attention, the lens and the cases, against a separate computation and against published values."""

import json
from types import SimpleNamespace

import pytest
import torch
import yaml
from pytest import approx

from innerproduct.base.errors import UserError
from innerproduct.base.paths import PUBLISHED_CLAIMS
from innerproduct.claims.load import read_claims
from innerproduct.claims.notation import agrees, read_number
from innerproduct.numbers import leaves, look_up
from innerproduct.probe.loading import load
from tests.support import tiny
from tests.support.by_name import ByName
from tests.support.direct import INPUTS, measure, source_of
from tests.support.in_memory import PROMPT, model_of, run
from tests.support.project import DATA, assert_contains

CASES = [
    {"prompt": PROMPT, "target": " Paris", "rival": " Spain"},
    {"prompt": "The", "target": " king"},
    {"prompt": "The capital of Spain is", "target": " big", "bos": True},
]


def token(model, text):
    [only] = model.tokenizer.encode(text)
    return only


def assert_close(actual, expected, tolerance=2e-5):
    found, wanted = dict(leaves({key: actual[key] for key in expected})), dict(leaves(expected))
    assert found.keys() == wanted.keys()
    for name, value in wanted.items():
        assert found[name] == (approx(value, abs=tolerance) if isinstance(value, float) else value), name


@pytest.fixture(scope="module", params=tiny.FAMILIES)
def model(request):
    return model_of(request.param)


def test_shares_of_every_block_and_head(model):
    other = ByName(model.module, model.tokenizer.encode(PROMPT))
    for rival in (None, " Spain"):
        split = run("split", model, rival=rival)
        assert_close(split, other.split(token(model, " Paris"), rival and token(model, rival)))
        assert split["verdict"] == "within rounding" and split["bound"] < 1e-4
        assert split["adds_up"] == (other.family != "gemma2") == ("soft cap" not in split["caveats"])


def test_the_lens(model):
    target, other = token(model, " Paris"), ByName(model.module, model.tokenizer.encode(PROMPT))
    blocks = run("lens", model)["blocks"]
    for block, scores in zip(blocks, other.lens(), strict=True):
        assert block["rank"] == 1 + (scores > scores[target]).sum()
        assert block["probability"] == approx(float(scores.softmax(0)[target]), rel=1e-4)
        assert [block["top"]] == model.tokens.pieces([int(scores.argmax())])


def test_cases_of_unequal_length_agree_with_their_solo_runs(model):
    result, solo = run("cases", model, cases=CASES), []
    for case in CASES:
        ids = [0] * case.get("bos", False) + model.tokenizer.encode(case["prompt"])
        rival = token(model, case["rival"]) if "rival" in case else None
        solo.append(ByName(model.module, ids).split(token(model, case["target"]), rival))
    assert [case["lead"] for case in result["cases"]] == approx([one["lead"] for one in solo], abs=2e-5)
    for name, value in leaves(solo[0]):
        if isinstance(value, float):
            assert look_up(result["mean"], name) == approx(sum(look_up(one, name) for one in solo) / 3, abs=2e-5)
    assert (result["measured"], result["different"]) == (3, 0)


def test_attention_weights_are_those_that_transformers_reports(model):
    family, result = model.module.config.model_type, run("attention", model)
    if family == "mamba":
        assert result == {"skipped": "this model has no attention"}
        return
    eager = model_of(family)
    eager.module.set_attn_implementation("eager")
    reported = eager.module(torch.tensor([model.tokenizer.encode(PROMPT)]), output_attentions=True).attentions
    expected = [one[0, :, -1] for one in reported if one is not None]
    for seen in (result, run("attention", eager)):
        torch.testing.assert_close(
            [torch.tensor(one["weights"]) for one in seen["blocks"]], expected, atol=2e-6, rtol=0
        )
        worked = seen["worked"]
        assert seen["equal"] and worked["weighted_sum"] == approx(worked["output"], abs=1e-5)
        assert worked["by_root"] == (family not in ("gemma2", "gemma3_text", "granite"))
        assert worked["corner"][0][1] is None and worked["corner"][1][0] > 0
    assert worked["extras"] == {"bloom": ["position bias"], "gemma2": ["soft cap"], "gpt_oss": ["sink"]}.get(family, [])


def test_the_diagram_has_each_of_a_blocks_own_layers(model):
    diagram = run("split", model)["diagram"]
    boxes = [box for stage in diagram["stages"] for row in stage["rows"] for box in row]
    other = ByName(model.module, model.tokenizer.encode(PROMPT))
    ran = {
        name.rpartition(".")[2]
        for name, layer in other.blocks[diagram["block"]].named_modules()
        if type(layer).__name__.endswith(("Linear", "Conv1D")) and layer in other.gave
    }
    assert ran - {"router"} <= {box["label"] for box in boxes}
    matrices = [one for one in other.blocks[diagram["block"]].parameters() if one.ndim > 1]
    sizes = [sorted(box["sizes"]) for box in boxes if "sizes" in box]
    assert all(one in [sorted(matrix.shape[-2:]) for matrix in matrices] for one in sizes)
    ungated = ("gpt2", "gpt_neox", "gptj", "opt", "bloom", "falcon", "phi", "mamba")
    assert any(box["label"] == "gate ⊙ up" for box in boxes) == (other.family not in ungated)
    at_once = ("gpt_neox", "gptj", "falcon", "phi", "cohere", "mamba")
    assert len(diagram["stages"]) == (1 if other.family in at_once else 2)


@pytest.mark.parametrize("family", ["gpt2", "opt"])
def test_q_dot_k_is_taken_before_any_scaling(family):
    model = model_of(family, num_hidden_layers=1)
    made, layers = [], {"gpt2": ("c_attn",), "opt": ("q_proj", "k_proj")}[family]
    hooks = [
        layer.register_forward_hook(lambda _, __, y: made.append(y[0]))
        for name in layers
        for path, layer in model.module.named_modules()
        if path.endswith(name)
    ]
    model.scores(model.tokenizer.encode(PROMPT))
    q, k = (one.unflatten(1, (4, 8)) for one in torch.cat(made, 1).split(32, 1)[:2])
    products = torch.einsum("hd,thd->ht", q[-1], k)
    for hook in hooks:
        hook.remove()
    result = run("attention", model)
    assert [key["product"] for key in result["worked"]["keys"]] == approx(products[result["worked"]["head"]], abs=1e-5)
    assert result["spread"]["highest"] == approx(float(products.std(1).max()), rel=1e-5)


def test_a_norm_after_each_sum_is_named_and_held():
    split = run("split", model_of("opt", do_layer_norm_before=False))
    assert split["caveats"] == ["norm after sum"] and split["gap"] < 1e-5
    assert [stage["norm_on_stream"] for stage in split["diagram"]["stages"]] == [False, True, True]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_scores_that_the_shares_do_not_explain_are_reported(dtype):
    assert run("split", model_of(dtype=dtype))["adds_up"]
    model = model_of(dtype=dtype)
    nudge = (torch.arange(512) == token(model, " Paris")) * (1e-3 if dtype == torch.float32 else 0.5)
    model.module.lm_head.register_forward_hook(lambda _, __, scores: scores + nudge.to(dtype))
    split = run("split", model)
    assert (split["adds_up"], split["verdict"]) == (False, "different")
    assert run("cases", model, cases=CASES)["different"] >= 1


def test_rounding_that_could_hide_the_whole_lead_is_no_check():
    model = model_of("gptj", torch.bfloat16)
    model.module.lm_head.bias += 1000  # as Pythia's scores lie near 1,000
    assert (run("split", model)["precision"], run("split", model_of("gptj"))["precision"]) == ("too coarse", "fine")
    assert run("lens", model)["ends_tied_with"] > 0


def test_a_factor_on_the_stream_is_named_and_carried():
    plain, scaled = model_of(), model_of()
    last = scaled.module.model.layers[1]
    last.forward = lambda *x, own=last.forward, **rest: own(*x, **rest) * 0.5  # the last norm undoes it
    before, after = run("split", plain), run("split", scaled)
    assert (before["caveats"], after["caveats"]) == ([], ["scale on stream"])
    assert_close(after, {"blocks": before["blocks"]}, 1e-4)


def test_a_gate_after_the_attention_is_not_taken_for_its_output_matrix():
    split = run("split", model_of("beam", head_dim=8))
    assert all(len(one["heads"]) == 4 and sum(one["heads"]) == approx(one["mixer"]) for one in split["blocks"])


def test_differential_attention_lists_each_head_once_and_gives_none_a_share():
    model = model_of("diffllama")
    split, attention = run("split", model), run("attention", model)
    assert split["adds_up"] and split["unsplit_blocks"] == [0, 1] and not split["largest"]
    assert attention["equal"] and attention["heads"] == 8


def test_a_block_that_runs_twice_has_no_one_set_of_weights():
    model = model_of()
    model.module.model.layers[1].register_forward_pre_hook(
        lambda _, x, rest: ((model.module.model.layers[0](*x, **rest),), rest), with_kwargs=True
    )
    assert "more than once" in run("attention", model)["skipped"]


def test_a_scan_written_with_einsum_is_drawn_beside_the_attention():
    stage = run("split", model_of("falcon_h1"))["diagram"]["stages"][0]
    kinds = [box["kind"] for row in stage["rows"] for box in row]
    assert (kinds.count("scan"), kinds.count("attention")) == (1, 1)


def test_an_answer_that_begins_with_a_lone_space_is_scored_by_that_space():
    model = model_of()
    split = run("split", model, rival=" 5")
    assert (split["rival"], split["rival_pieces"], split["rival_after_space"]) == (" ", [" ", "5"], True)
    cases = run("cases", model, cases=[CASES[0], {**CASES[0], "rival": " 5"}])["cases"]
    assert [case["after_space"] for case in cases] == [False, True]


def test_a_stream_that_is_not_a_sum_is_not_split():
    model = model_of()
    model.module.model.layers[0].register_forward_hook(lambda _, __, stream: stream.sin())
    assert "not a sum" in run("split", model)["skipped"]
    assert run("attention", model)["worked"]["chosen"] == "first"


def test_attention_that_does_something_unknown_is_reported(monkeypatch):
    model = model_of("bloom")
    clamping = SimpleNamespace(softmax=lambda scores, **_: scores.clamp(max=0.1).softmax(-1), dropout=lambda x, **_: x)
    monkeypatch.setattr("transformers.models.bloom.modeling_bloom.F", clamping)
    assert run("attention", model)["verdict"] == "different"


def test_weights_that_are_not_finite_give_a_reason():
    model = model_of()
    model.module.model.layers[0].mlp.up_proj.weight[0, 0] = torch.nan
    for step in ("split", "attention", "lens", "cases", "whole_word"):
        assert "not finite" in run(step, model)["skipped"]


@pytest.mark.parametrize("family", ["falcon", "bloom"])
def test_a_prompt_of_one_token(family):
    model = model_of(family)
    assert_close(
        run("split", model, prompt="The"), ByName(model.module, [token(model, "The")]).split(token(model, " Paris"))
    )
    assert run("attention", model, prompt="The")["blocks"][0]["weights"] == [[1.0]] * 4


def test_a_rival_that_begins_as_the_target_does_has_no_lead():
    model = model_of()
    assert "same token" in run("split", model, rival=" Parisian")["skipped"]
    result = run("cases", model, cases=[{**CASES[0], "rival": " Parisian"}, CASES[1]])
    assert result["cases"][0]["lead"] is None and result["mean"]["lead"] == result["cases"][1]["lead"]


def test_the_default_cases_never_stop_a_run():
    short = model_of(max_position_embeddings=12)
    assert "context is too short" in run("cases", short)["skipped"]
    with pytest.raises(UserError, match=r"inputs.cases\[0\].prompt is \d+ tokens long, past .* 12"):
        run("cases", short, cases=INPUTS["cases"][:1])

    tokenizer = tiny.tokenizer()
    tokenizer.bos_token = None
    cases = run("cases", model_of(tokenizer=tokenizer))["cases"]
    assert all(case["bos_missing"] and case["log_odds"] for case in cases) and cases[0]["in_pieces"]


def test_bos_is_not_doubled():
    plain, adding = (model_of(tokenizer=tiny.tokenizer(bos)) for bos in (False, True))
    assert run("cases", plain, cases=CASES[2:])["cases"] == run("cases", adding, cases=CASES[2:])["cases"]


def test_a_thousand_cases_take_a_few_passes():
    model, passes = model_of(), []
    words = tiny.TEXT.split()
    cases = [
        {"prompt": " ".join(words[i % 40 :][: 2 + i // 100]), "target": f" {words[i % 3 + 11]}"} for i in range(1000)
    ]
    model.module.register_forward_pre_hook(lambda *_: passes.append(1))
    result = run("cases", model, cases=cases)
    assert result["measured"] == 1000 and len(passes) <= 12
    assert result["cases"][777]["lead"] == approx(run("split", model, **cases[777])["lead"], abs=2e-5)


def test_short_cases_are_not_padded_to_a_far_longer_one():
    model, shapes = model_of(max_position_embeddings=512), []
    run("rank", model)
    model.module.get_input_embeddings().register_forward_pre_hook(lambda _, ids: shapes.append(ids[0].shape))
    run("cases", model, cases=[{"prompt": " bank" * 400, "target": " king"}, *CASES])
    assert shapes == [(3, 9), (1, 400)]


def test_a_long_case_does_not_change_a_short_ones_angles():
    rope = {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [5.0] * 4}
    model = model_of("phi3", rope_parameters=rope, original_max_position_embeddings=6)
    together = run("cases", model, cases=CASES)["cases"]
    assert together[2]["lead"] == approx(run("cases", model, cases=CASES[2:])["mean"]["lead"], abs=2e-5)


def test_the_steps_on_one_prompt_share_one_pass():
    model, passes = model_of(), []
    run("rank", model)
    model.module.register_forward_pre_hook(lambda *_: passes.append(1))
    for step in ("attention", "cases", "lens", "split", "whole_word"):
        run(step, model)
    assert len(passes) == 4  # the prompt, the worked head before its turn, the cases, and their answers' later pieces


def test_a_whole_word_and_the_models_own_next_tokens():
    model = model_of()
    ids, pieces = model.tokenizer.encode(PROMPT), model.tokenizer.encode(" Parisian")
    chances = model.module(torch.tensor([ids + pieces])).logits[0, len(ids) - 1 : -1].softmax(-1)
    chances = chances[range(len(pieces)), pieces].double()
    written = model.module.generate(torch.tensor([ids]), max_new_tokens=4, do_sample=False)[0, len(ids) :]
    result = run("whole_word", model, target=" Parisian")
    assert len(pieces) > 1 and result["probability"] == approx(float(chances.prod()), rel=1e-4)
    assert result["first_probability"] == approx(run("rank", model, target=" Parisian")["target"]["probability"])
    assert result["next_tokens"] == model.tokens.pieces(written.tolist())
    assert "context" in run("whole_word", model_of(max_position_embeddings=len(ids)), target=" Parisian")["skipped"]


def test_a_streamed_model_gives_the_same_numbers(tmp_path, monkeypatch):
    source = source_of(tiny.save(tmp_path, tiny.module("gpt_oss")))
    whole = load(source)
    monkeypatch.setattr("innerproduct.sources.fit.blocks_that_stay", lambda *_: 0)
    streamed = load(source)
    assert streamed.streamed and not whole.streamed
    for step in ("split", "attention", "lens", "cases"):
        assert run(step, streamed) == run(step, whole)


@pytest.mark.real
@pytest.mark.parametrize(
    "entry", yaml.safe_load((DATA / "split.yaml").read_text())["models"], ids=lambda one: one["name"]
)
def test_real_models(entry):
    source = source_of(repo=entry["repo"], revision=entry["revision"])
    expected = json.loads((DATA / "split.json").read_text())["models"][entry["name"]]
    assert_contains({step: measure(step, source) for step in expected}, expected)
    if entry["name"] == "gpt2":
        results = {"cases": measure("cases", source)}
        for claim in read_claims(PUBLISHED_CLAIMS / "indirect-object.yaml"):
            assert claim.inputs == {"cases": INPUTS["cases"]}
            allowance = claim.allowance and read_number(claim.allowance)
            assert agrees(claim.published, look_up(results, claim.number), allowance), claim.id


def test_a_long_prompt_keeps_every_weight_and_nothing_that_grows_faster():
    model, prompt = model_of(max_position_embeddings=1024), tiny.TEXT * 8
    result, ids = run("attention", model, prompt=prompt), model.tokenizer.encode(prompt)
    model.module.set_attn_implementation("eager")
    expected = model.module(torch.tensor([ids]), output_attentions=True).attentions[1][0, :, -1]
    stored = torch.tensor(result["blocks"][1]["weights"])
    assert len(ids) > 400 and (stored - expected).abs().max() < 1.01e-4 and stored.sum(1).tolist() == approx([1] * 4)
    assert int(expected[2].argmax()) in result["blocks_in_brief"][1]["positions"][2]
    assert len(json.dumps(result)) < 100 * len(ids) + 10_000
