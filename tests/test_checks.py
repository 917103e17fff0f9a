"""The checks can fail, the rounding bound holds, and the flip sweep is the plain one made quick."""

from fractions import Fraction

import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

from innerproduct.pipeline.tasks import run_step
from innerproduct.probe.architecture import Architecture
from innerproduct.probe.flops import extend
from innerproduct.probe.model import Model
from innerproduct.probe.tolerance import check_product
from steps import _flips as flips
from tests.support import tiny
from tests.support.direct import INPUTS

DTYPES = st.sampled_from([torch.float32, torch.bfloat16, torch.float16])
PROMPT = {"prompt": INPUTS["prompt"]}
BOTH = {**PROMPT, "target": INPUTS["target"]}


def loaded(family="llama", dtype=torch.float32, **changes):
    return Model(tiny.module(family, **changes).to(dtype), tiny.tokenizer())


def run(step, model, **inputs):
    return run_step(step, {"model": model, "target": " Paris", **inputs}).numbers


@given(DTYPES, st.integers(1, 700), st.integers(1, 40), st.integers(-4, 1), st.booleans(), st.integers(0, 2**31))
def test_a_true_product_is_always_within_the_bound(dtype, inputs, outputs, power, biased, seed):
    torch.manual_seed(seed)
    x, weight, bias = (
        torch.randn(size).mul(10.0**power).to(dtype) for size in ((3, inputs), (outputs, inputs), outputs)
    )
    bias = bias if biased else None
    y = torch.nn.functional.linear(x, weight, bias)
    assert check_product(y, x, weight, bias).equal or not y.isfinite().all()


@given(DTYPES, st.integers(8, 600), st.integers(0, 2**31))
def test_a_transposed_product_is_always_outside_it(dtype, size, seed):
    torch.manual_seed(seed)
    x, weight = torch.randn(3, size).to(dtype), torch.randn(size, size).to(dtype)
    assert check_product(x @ weight, x, weight, None).verdict == "different"


@given(st.lists(st.integers(0, 10**12), min_size=3, max_size=3), st.integers(1, 10**6))
def test_a_parabola_is_extended_exactly_and_a_cubic_is_refused(factors, position):
    def cost(t):
        return factors[0] + factors[1] * t + factors[2] * t * t

    assert extend([{"flops": [cost(t)]} for t in (1, 2, 3, 4)], Fraction(position)) == {"flops": [cost(position)]}
    with pytest.raises(ValueError, match="not quadratic"):
        extend([cost(t) + t**3 for t in (1, 2, 3, 4)], Fraction(position))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    "fault",
    [
        lambda layer, x: x @ layer.weight,
        lambda layer, x: x @ layer.weight.T * 1.25,
        lambda layer, x: x @ layer.weight.T + 0.5,
        lambda layer, x: x.relu() @ layer.weight.T,
        lambda layer, x: x @ layer.weight.T + (x @ layer.weight[:4].T) @ layer.weight[:4],
        lambda layer, x: x * 1,
    ],
    ids=["transposed", "scaled", "shifted", "other input", "second product", "no product"],
)
def test_project_names_a_layer_that_computes_something_else(fault, dtype):
    model = loaded(dtype=dtype)
    layer = model.module.model.layers[1].self_attn.o_proj
    layer.forward = lambda x: fault(layer, x)
    project = run("project", model, **PROMPT)
    assert project["different"] == ["model.layers.1.self_attn.o_proj"]
    assert (project["matching"], project["matrices"]) == (14, 15)


def test_a_gap_that_nothing_explains_is_reported():
    model = loaded()

    def shift(_, __, output):
        output.logits += 0.25

    model.module.register_forward_hook(shift)
    dot = run("dot", model, **BOTH)
    assert dot["verdict"] == run("rank", model, **BOTH)["verdict"] == "different"
    assert dot["gap"] == pytest.approx(0.25, abs=1e-4)


def test_an_unknown_multiplying_operator_is_named():
    model = loaded()
    norm = model.module.model.norm
    norm.register_forward_hook(lambda _, __, y: y + 0 * torch.fft.fft(y).real)
    assert any("fft" in name for name in run("project", model, **PROMPT)["unknown_operations"])


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    ("family", "changes"),
    [
        ("lfm2", {}),
        ("gpt2", {}),
        ("opt", {}),
        ("gpt_oss", {}),
        ("llama", {"hidden_size": 512, "tie_word_embeddings": True}),
    ],
)
def test_the_batched_sweep_equals_one_at_a_time_and_leaves_no_trace(family, changes, dtype, monkeypatch):
    monkeypatch.setattr(flips, "BATCH_TOKENS", 15)  # several passes
    model = loaded(family, dtype, **changes)
    ids = model.tokens.encode(INPUTS["prompt"], "prompt")
    weights = {name: tensor.clone() for name, tensor in model.module.state_dict().items()}
    squares, before = model.anatomy(ids).square_matrices(), model.scores(ids)
    alone = {square.name: flips.flip_alone(model, ids, square) for square in squares}

    passes = []
    with model.module.register_forward_hook(lambda *_: passes.append(1)):
        swept = {square.name: scores for square, scores, _ in flips.flip_each(model, ids, squares)}
    assert swept.keys() == alone.keys() and len(passes) < len(squares)
    tolerance = 1e-4 if dtype == torch.float32 else 0.03
    for name, scores in swept.items():
        assert (scores - alone[name]).norm() <= tolerance * alone[name].norm()
        assert not torch.equal(scores, before)
    assert all(torch.equal(tensor, weights[name]) for name, tensor in model.module.state_dict().items())
    assert not any(module._forward_hooks or "forward" in vars(module) for module in model.module.modules())


def test_a_product_on_zeros_once_for_each_text_is_no_part_of_a_tokens_work():
    config = transformers.AutoConfig.for_model("zaya")  # it projects a vector of zeros, as the token before the first
    work = run_step("work", {"architecture": Architecture(config)}).numbers
    [delayed] = [one for one in work["block_kinds"][0]["matrices"] if one["name"].endswith("v_proj_delayed")]
    assert delayed["multiply_adds"] == config.hidden_size * config.num_key_value_heads * config.head_dim // 2
