"""The step `storage`, against separate computations."""

import gguf
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file

from innerproduct.config.steps import import_step
from innerproduct.probe.loading import load
from innerproduct.results.outcome import plain
from innerproduct.sources import fit
from tests.support import direct, gguf_files, packing, tiny


def measured(folder):
    return direct.measure("storage", direct.source_of(folder))


@given(st.lists(st.floats(-10, 10, width=32), min_size=1, max_size=70), st.sampled_from([4, 8]))
def test_no_weight_moves_by_more_than_half_its_blocks_step(weights, bits):
    row = torch.tensor(weights, dtype=torch.float64)
    rounded = import_step("storage").round_rows(row, bits, 32)
    for before, after in zip(row.split(32), rounded.split(32), strict=True):
        assert (after - before).abs().max() <= before.abs().max() / (2**bits - 2) * (1 + 1e-9)
        assert len(after.unique()) < 2**bits


def test_a_plain_model(tmp_path):
    numbers = measured(tiny.save(tmp_path, tiny.module(hidden_size=64).to(torch.bfloat16)))
    module, caught = packing.loaded(tmp_path), []
    layer = module.model.layers[0].mlp.gate_proj
    layer.register_forward_pre_hook(lambda _, inputs: caught.append(inputs[0][0, -1].detach()))
    module(torch.tensor([tiny.tokenizer().encode(direct.INPUTS["prompt"])]))
    x, weight = caught[0], layer.weight.detach()
    assert (numbers["format"], numbers["bits_per_weight"], numbers["stored"]) == ("bfloat16", 16, None)
    assert numbers["values"] == module.num_parameters() and not numbers["quantised"]
    assert numbers["dot_product"] == pytest.approx(float(weight[0] @ x), abs=1e-5)
    assert [(one["bits"], one["block"]) for one in numbers["roundings"]] == [(8, 32), (4, 32), (4, 64)]
    # The 8-bit rule is llama.cpp's Q8_0, but for its float16 scales.
    kind = gguf.GGMLQuantizationType.Q8_0
    theirs, eight = torch.tensor(gguf.dequantize(gguf.quantize(weight.numpy(), kind), kind)), numbers["roundings"][0]
    assert eight["dot_product"] == pytest.approx(float(theirs[0] @ x), abs=1e-3)
    assert eight["products_moved"] == pytest.approx(float(((theirs - weight) @ x).norm() / (weight @ x).norm()), 0.05)
    assert numbers["roundings"][1]["weights_moved"] == pytest.approx(eight["weights_moved"] * 127 / 7, 0.1)


def test_a_packed_model_shows_its_own_scales(tmp_path):
    packing.by_compressed_tensors(tmp_path, {"FP8_DYNAMIC": ["Linear"]})
    numbers, held = measured(tmp_path), load_file(tmp_path / "model.safetensors")
    scales = held["model.layers.0.mlp.gate_proj.weight_scale"][0].tolist()
    assert numbers["stored"]["blocks"] == {"length": 64, "scales": pytest.approx(scales), "members": None, "rows": 1}
    assert numbers["bytes"] == sum(tensor.nbytes for tensor in held.values())
    assert (numbers["format"], numbers["not_simulated"]) == ("fp8", ["the activations"])
    assert import_step("plots.storage").plot(numbers).keys() == {"rounded", "scales"}


@pytest.mark.parametrize("kind", ["gguf", "mxfp4"])
def test_the_stored_scales_are_those_of_the_row_shown(tmp_path, kind):
    if kind == "gguf":
        gguf_files.save(tmp_path := tmp_path / "model.gguf", kind="Q8_0")
    else:
        packing.with_mxfp4_experts(tmp_path)
    numbers = measured(tmp_path)
    codes = 2 * torch.tensor(numbers["first_blocks"][0]["weights"]) / numbers["stored"]["blocks"]["scales"][0]
    assert torch.allclose(codes, codes.round(), atol=1e-2) and round(float(codes.abs().max())) in (12, 254)


@pytest.mark.parametrize("family", ["gpt2", "mamba"])
def test_it_needs_no_rows_and_no_feed_forward_part(tmp_path, family):
    numbers = measured(tiny.save(tmp_path, tiny.module(family)))
    stored = load_file(tmp_path / "model.safetensors")[numbers["matrix"] + ".weight"]
    row = stored[:, 0] if family == "gpt2" else stored[0]
    assert numbers["first_blocks"][0]["weights"] == pytest.approx(row.tolist())


def test_a_streamed_model_gives_the_same_numbers(tmp_path):
    packing.by_compressed_tensors(tmp_path, {"NVFP4A16": ["Linear"]})
    source = direct.source_of(tmp_path)
    streamed = load(source, memory=fit.LIBRARIES + source.loaded_bytes)
    numbers = plain(import_step("storage").measure(streamed, direct.INPUTS["prompt"], " Paris").numbers)
    assert streamed.streamed and numbers == measured(tmp_path) and numbers["stored"]["blocks"]["length"] == 16
