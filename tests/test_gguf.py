"""A GGUF file reads as the model that it was made from, and a wrong conversion does not."""

import gguf
import numpy as np
import pytest
import torch
import transformers

from innerproduct.formats.gguf.description import describe
from innerproduct.formats.gguf.parts import parts_of
from innerproduct.formats.gguf.reader import GgufWeights
from innerproduct.formats.gguf.scales import SCALES
from innerproduct.formats.parameter_names import as_parameters
from innerproduct.formats.registry import open_weights
from innerproduct.formats.safetensors.reader import PlainWeights
from tests.support import direct, gguf_files, packing, tiny

IDS = torch.arange(3, 43)[None]
QUANTISED = [kind.name for kind in gguf.GGML_QUANT_SIZES if hasattr(gguf.quants, kind.name) and kind.name != "BF16"]
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
SHORT = {"original_max_position_embeddings": 16}
LONGROPE = {"rope_type": "longrope", "short_factor": [1.0, 1.1, 1.5], "long_factor": [1.2, 3.0, 7.5], **SHORT}


def scores_of(model):
    with torch.no_grad():
        return model(IDS).logits


def rebuilt(path):
    weights = GgufWeights([path])
    config = transformers.AutoConfig.for_model(**describe([path]).settings)
    state = {name: weights.read(name) for name in weights.tensors}
    return getattr(transformers, config.architectures[0]).from_pretrained(None, config=config, state_dict=state)


@pytest.mark.parametrize("family", gguf_files.CONVERTIBLE)
def test_a_family_gives_the_original_tensors_and_scores(family, tmp_path):
    model = gguf_files.module(family)
    path = gguf_files.save(tmp_path / "m.gguf", model)
    original, weights = PlainWeights([tiny.save(tmp_path, model) / "model.safetensors"]), GgufWeights([path])
    assert weights.tensors == original.tensors
    for name in original.tensors:
        shift = 1 if "gemma" in family and "norm" in name else 0  # adding 1 rounds, in the model as in the converter
        assert torch.equal(weights.read(name, slice(3, 9)), weights.read(name)[3:9])
        assert torch.equal(original.read(name, slice(3, 9)), original.read(name)[3:9])
        assert torch.equal(weights.read(name) + shift, original.read(name) + shift), name
    assert torch.allclose(scores_of(rebuilt(path)), scores_of(model), atol=1e-5)
    assert (describe([path]).values, describe([path]).notes) == (model.num_parameters(), [])


@pytest.mark.parametrize(
    ("family", "rope", "read_as"),
    [
        ("llama", LLAMA3 | SHORT, "llama3"),
        (
            "llama",
            LLAMA3 | {"original_max_position_embeddings": 50, "factor": 3.0, "high_freq_factor": 9.0},
            "longrope",
        ),
        ("llama", {"rope_type": "linear", "factor": 4.0}, "linear"),
        ("qwen2", {"rope_type": "yarn", "factor": 4.0, **SHORT}, "yarn"),
        ("phi3", LONGROPE | {"partial_rotary_factor": 0.75}, "longrope"),
    ],
)
def test_rope_scaling_is_carried_over(family, rope, read_as, tmp_path):
    extra = SHORT if family == "phi3" else {}
    model = gguf_files.module(family, rope_parameters={"rope_theta": 100.0, **rope}, **extra)
    path = gguf_files.save(tmp_path / "m.gguf", model)
    assert describe([path]).settings["rope_parameters"]["rope_type"] == read_as
    assert torch.allclose(scores_of(rebuilt(path)), scores_of(model), atol=1e-4)


@pytest.mark.parametrize(
    "changes", [{"attention_bias": True, "mlp_bias": True}, {"tie_word_embeddings": True}, {"head_dim": 16}]
)
def test_llamas_options_are_told_from_the_file(changes, tmp_path):
    model = gguf_files.module(**changes)
    assert torch.equal(scores_of(rebuilt(gguf_files.save(tmp_path / "m.gguf", model))), scores_of(model))


def test_matrices_that_the_converter_fused_are_parted(tmp_path):
    def fuse(tensors):
        tensors["blk.0.attn_qkv.weight"] = torch.cat([tensors.pop(f"blk.0.attn_{part}.weight") for part in "qkv"])
        both = [tensors.pop(f"blk.1.ffn_{part}_exps.weight") for part in ("gate", "up")]
        tensors["blk.1.ffn_gate_up_exps.weight"] = torch.cat(both, dim=1)

    model = gguf_files.module("mixtral")
    assert torch.equal(scores_of(rebuilt(gguf_files.save(tmp_path / "m.gguf", model, change=fuse))), scores_of(model))


@pytest.mark.parametrize(
    ("family", "stored", "name"),
    [
        ("llama", "blk.0.attn_q.weight", "model.layers.0.self_attn.q_proj.weight"),
        ("gemma2", "blk.0.attn_norm.weight", "model.layers.0.input_layernorm.weight"),
        ("gpt2", "blk.0.attn_output.weight", "transformer.h.0.attn.c_proj.weight"),
        ("gpt_neox", "blk.0.attn_qkv.weight", "gpt_neox.layers.0.attention.query_key_value.weight"),
    ],
)
def test_a_tensor_that_was_copied_unconverted_differs(family, stored, name, tmp_path):
    model = gguf_files.module(family)
    original = model.get_parameter(name).detach()
    path = gguf_files.save(tmp_path / "m.gguf", model, change=lambda tensors: tensors.update({stored: original}))
    assert (GgufWeights([path]).read(name) - original).norm() > 0.5 * original.norm()


def test_absent_and_misshapen_tensors_are_left_for_the_comparison(tmp_path):
    def spoil(tensors):
        del tensors["blk.1.ffn_up.weight"]
        tensors["blk.0.attn_k.weight"] = tensors["blk.0.attn_k.weight"][:13]

    weights = GgufWeights([gguf_files.save(tmp_path / "m.gguf", change=spoil)])
    assert "model.layers.1.mlp.up_proj.weight" not in weights.tensors
    assert weights.read("model.layers.0.self_attn.k_proj.weight").shape == (13, 32)


def test_a_split_model_is_found_from_any_part(tmp_path):
    model = gguf_files.module()
    first = gguf_files.save(tmp_path / "m.gguf", model, split_max_tensors=8)
    names = sorted(path.name for path in tmp_path.iterdir())
    assert parts_of(first.name, names) == parts_of(names[2], names) == names
    split = GgufWeights([tmp_path / name for name in names])
    whole = GgufWeights([gguf_files.save(tmp_path / "whole.gguf", model)])
    assert split.tensors == whole.tensors
    assert all(torch.equal(split.read(name), whole.read(name)) for name in whole.tensors)


@pytest.mark.parametrize(("kind", "dtype"), [("F16", torch.float16), ("BF16", torch.bfloat16)])
def test_half_precision_keeps_its_dtype(kind, dtype, tmp_path):
    model, name = gguf_files.module(), "model.layers.1.self_attn.k_proj.weight"
    weights = GgufWeights([gguf_files.save(tmp_path / "m.gguf", model, kind)])
    assert weights.read(name).dtype == dtype
    assert torch.equal(weights.read(name), model.get_parameter(name).to(dtype))
    assert (weights.blocks(name, 0), weights.tensors[name].bits) == (None, None)


def codes_of(kind):
    """What a scale multiplies. None for whole numbers, from which an offset may then be taken."""
    maker = getattr(gguf.quants, kind)
    if kind.startswith("IQ1"):
        return [0.125, 0.875, 1.125]
    if kind.startswith("IQ4"):
        return np.abs(gguf.quants.IQ4_NL.kvalues)
    return [0, 0.5, 1, 1.5, 2, 3, 4, 6] if "FP4" in kind else maker.grid_map or None


@pytest.mark.parametrize("kind", QUANTISED)
def test_every_type_gives_the_packages_values_and_its_real_scales(kind, tmp_path):
    number = gguf.GGMLQuantizationType[kind]
    length, size = gguf.GGML_QUANT_SIZES[number]
    blocks = np.random.default_rng(0).integers(0, 256, (4000, size), dtype=np.uint8)
    with np.errstate(all="ignore"):
        spread = np.ptp(values := gguf.dequantize(blocks, number), axis=1)
        usable = (spread > 1e-3) & (spread < 1e9) & (np.abs(values).max(1) < 2 * spread)
    data = blocks[usable][: 4 * 512 // length].reshape(4, -1)
    path = gguf_files.save(tmp_path / "m.gguf", change=lambda tensors: tensors.update({"output.weight": (data, kind)}))
    weights = GgufWeights([path])
    assert np.array_equal(weights.read("lm_head.weight"), gguf.dequantize(data, number))
    stored = weights.tensors["lm_head.weight"]
    assert (stored.format, stored.size) == (kind, data.size)
    assert 0 < 8 * size / length - stored.bits < 1.1 and stored.grid.tile == (1, length) and stored.grid.bound
    if kind in SCALES:
        found = weights.blocks("lm_head.weight", 2)
        runs, scales = (
            weights.read("lm_head.weight")[2].double().numpy().reshape(-1, found.length),
            np.array(found.scales),
        )
        assert not np.ptp(runs[scales == 0], axis=1).any()
        codes = runs[scales != 0] / scales[scales != 0, None]
        if (known := codes_of(kind)) is None:
            codes = codes[np.abs(codes).max(1) < 1e4]  # beside a larger offset, float32 loses the steps
            steps = codes - codes.min(1, keepdims=True)
            assert np.allclose(steps, steps.round(), atol=0.02)
            assert np.gcd.reduce(steps.round().astype(int).ravel()) == 1
        else:
            assert np.abs(np.abs(codes)[..., None] - np.array(known)).min(-1).max() < 1e-4


@pytest.mark.parametrize(
    ("family", "name", "output"),
    [
        ("llama", "model.layers.0.self_attn.q_proj.weight", 9),
        ("gpt2", "transformer.h.0.mlp.c_fc.weight", 100),
        ("gpt_neox", "gpt_neox.layers.0.attention.query_key_value.weight", 9),
        ("mixtral", "model.layers.1.block_sparse_moe.experts.5.w3.weight", 7),
    ],
)
def test_scales_are_those_of_the_originals_row(family, name, output, tmp_path):
    weights = GgufWeights([gguf_files.save(tmp_path / "m.gguf", gguf_files.module(family), "Q8_0")])
    row = weights.read(name)[:, output] if family == "gpt2" else weights.read(name)[output]
    blocks = weights.blocks(name, output)
    assert (blocks.length, blocks.scales) == (32, [pytest.approx(float(row.abs().max()) / 127)])


@pytest.mark.parametrize("kind", ["Q8_0", "Q5_0", "Q5_1", "Q4_0", "Q4_1", "MXFP4"])
@pytest.mark.parametrize("family", ["gpt2", "mixtral"])
def test_quantised_parameters_stay_within_their_grids(family, kind, tmp_path):
    model = gguf_files.module(family)
    source = direct.source_of(gguf_files.save(tmp_path / "m.gguf", model, kind))
    packing.check_grids(as_parameters(open_weights(source), source), model.state_dict())


def test_an_importance_matrix_widens_the_bound(tmp_path):
    plain, calibrated = (
        GgufWeights([gguf_files.save(tmp_path / "m.gguf", kind="Q4_0", metadata=keys)]).tensors["lm_head.weight"].grid
        for keys in ({}, {"quantize.imatrix.file": "imatrix.gguf"})
    )
    assert plain.bound == plain.usual == calibrated.usual < calibrated.bound < 1
