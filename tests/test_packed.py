"""Each packed format against its maker's own dequantiser, and what is refused."""

import json
import shutil
import sys

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file

from innerproduct.base.errors import UserError
from innerproduct.formats.errors import BrokenMatrix
from innerproduct.formats.parameter_names import as_parameters
from innerproduct.formats.quant_matrix import unpack
from innerproduct.formats.quant_method import find_method
from innerproduct.formats.registry import TRANSFORMERS, open_weights
from innerproduct.formats.summary import summarise
from tests.support import direct, packing, record_packed, tiny

DOWN = "model.layers.0.mlp.down_proj"
KINDS = ["gptq", "awq", "nf4", "int8", "int4", "fp8", "mxfp4", "mlx"]
NF4 = {"load_in_4bit": True, "bnb_4bit_quant_type": "nf4"}


def weights_of(folder):
    source = direct.source_of(folder)
    return as_parameters(open_weights(source), source)


def method_of(settings):
    return find_method(TRANSFORMERS.methods, settings)


def check_slices(weights, name):
    for rows in (slice(1, 2), slice(3, 27), slice(17, None), slice(5, 5)):
        assert torch.equal(weights.read(name, rows), weights.read(name)[rows])


def check_against(folder, theirs, format, rtol=1e-6):
    weights = weights_of(folder)
    assert not weights.missing and not weights.misshapen and not weights.unused
    assert summarise(weights).format == format
    for name in weights.tensors:
        torch.testing.assert_close(weights.read(name), theirs[name].float(), rtol=rtol, atol=0)
        check_slices(weights, name)
    return weights


def codes_of(row, blocks):
    """The row's weights over the scales that `blocks` gives for them."""
    return row / torch.tensor(blocks.scales)[blocks.members or torch.arange(len(row)) // blocks.length]


def is_whole(codes):
    return torch.allclose(codes, codes.round(), atol=1e-3) and codes.abs().max() > 0.5


def scheme(bits, kind="int", targets=("Linear",), **settings):
    return {"targets": list(targets), "weights": {"num_bits": bits, "type": kind, **settings}}


@given(st.sampled_from([2, 3, 4, 8]), st.randoms(use_true_random=False))
def test_unpacking_undoes_packing(bits, random):
    codes = [random.randrange(2**bits) for _ in range(32)]
    stream = sum(code << bits * place for place, code in enumerate(codes)).to_bytes(4 * bits, "little")
    assert unpack(torch.frombuffer(bytearray(stream), dtype=torch.int32), bits).tolist() == codes


@pytest.mark.parametrize(
    ("case", "family"),
    [
        *((case, "llama") for case in packing.RECORDED),
        *((case, "gpt2") for case in ("autogptq-4", "autoawq", "gptqmodel-fp8-row")),
    ],
)
def test_recorded_layers_give_their_makers_values(tmp_path, case, family):
    layer, theirs = packing.with_recorded_layer(tmp_path, case, family)
    weights, config, name = weights_of(tmp_path), packing.RECORDED[case], f"{layer}.weight"
    ours = weights.read(name).T if family == "gpt2" else weights.read(name)
    assert torch.equal(ours.half(), theirs) and not (weights.misshapen or weights.unused or weights.contradictions)
    check_slices(weights, name)
    original = record_packed.layer(with_zero=case.startswith(("gptqmodel", "autoawq")) and "fp8" not in case).weight
    packing.check_grids(weights, {name: original.T if family == "gpt2" else original})
    if config.get("quant_method") in ("gptq", "awq"):
        assert summarise(weights).format == f"{config['quant_method']}-{8 if 'among' in case else config['bits']}"
        blocks = weights.blocks(name, 5)
        assert is_whole(codes_of(ours[5], blocks)) and bool(blocks.members) == config.get("desc_act", False)


@pytest.mark.parametrize(
    ("case", "release", "cause"),
    [
        ("gptqmodel6-3", "gptqmodel", "`meta.quantizer` does not give"),
        ("gptqmodel-8-among-4", "gptqmodel:7.1.0", "shifted as if they had 3"),
    ],
)
def test_zero_points_that_cannot_be_told_are_refused(tmp_path, case, release, cause):
    packing.with_recorded_layer(tmp_path, case)
    config = packing.RECORDED[case] | {"bits": 3, "meta": {"quantizer": [release]}}
    with pytest.raises(UserError, match=cause):
        weights_of(packing.edit(tmp_path, quantization_config=config)).read(f"{DOWN}.weight")


@pytest.mark.parametrize(
    ("case", "changes", "how"),
    [
        ("autogptq-4", {"group_size": 16}, "has groups of 32, where group_size gives 16"),
        ("autogptq-4", {"desc_act": False}, "where desc_act is false"),
        ("autogptq-4", {"sym": True}, "where sym is true"),
        ("autogptq-4", {"dynamic": {"+:.*": {}, "-:.*down_proj": {}}}, "lists it as left out"),
        ("autoawq", {"modules_to_not_convert": ["down_proj"]}, "lists it as left out"),
        ("gptqmodel-fp8-row", {"activation_scheme": "static"}, "no scale for its inputs"),
    ],
)
def test_a_config_that_contradicts_its_tensors_is_named(tmp_path, case, changes, how):
    packing.with_recorded_layer(tmp_path, case)
    [found] = weights_of(packing.edit(tmp_path, quantization_config=packing.RECORDED[case] | changes)).contradictions
    assert found.tensor == f"{DOWN}.weight" and how in found.how


@pytest.mark.parametrize(
    ("ignore", "expected"), [(["lm_head"], []), ([], ["lm_head"]), (["re:lm_.*", "re:.*down_proj"], [DOWN])]
)
def test_what_compressed_tensors_ignores_must_be_what_is_plain(tmp_path, ignore, expected):
    packing.by_compressed_tensors(tmp_path, {"g": scheme(4, group_size=32)})
    config = json.loads((tmp_path / "config.json").read_text())["quantization_config"] | {"ignore": ignore}
    found = weights_of(packing.edit(tmp_path, quantization_config=config)).contradictions
    assert [contradiction.tensor.removesuffix(".weight") for contradiction in found] == expected


def test_a_family_that_mlx_rearranges_is_refused_by_name_even_unquantised(tmp_path):
    file = tiny.save(tmp_path, tiny.module("gpt2")) / "model.safetensors"
    save_file({name: tensor.clone() for name, tensor in load_file(file).items()}, file, {"format": "mlx"})
    with pytest.raises(UserError, match="an MLX checkpoint of the family gpt2"):
        direct.source_of(tmp_path)


def test_gptq_as_its_writers_vary_it(tmp_path):
    _, theirs = packing.with_recorded_layer(tmp_path, "gptqmodel-v2")
    config = packing.RECORDED["gptqmodel-v2"] | {"bits": 8, "dynamic": {"+:.*down_proj": {"bits": 4}}}
    packing.edit(tmp_path, lambda held: held.pop(f"{DOWN}.g_idx"), quantization_config=config)
    packing.edit(tmp_path, lambda held: held.update({f"{DOWN}.bias": torch.zeros(32)}))
    weights = weights_of(tmp_path)
    assert torch.equal(weights.read(f"{DOWN}.weight").half(), theirs) and not weights.unused
    # 4 bits, and for each 32 weights a 16-bit scale and a 4-bit zero point.
    assert 8 * weights.tensors[f"{DOWN}.weight"].size / theirs.numel() == 4 + 20 / 32


@pytest.mark.parametrize(
    ("family", "options", "format"),
    [
        ("llama", NF4, "nf4"),
        ("llama", {**NF4, "bnb_4bit_use_double_quant": True, "bnb_4bit_quant_storage": "bfloat16"}, "nf4"),
        ("gpt2", {"load_in_4bit": True, "bnb_4bit_quant_type": "fp4", "bnb_4bit_use_double_quant": True}, "fp4"),
        ("llama", {"load_in_8bit": True}, "int8"),
        ("gpt2", {"load_in_8bit": True}, "int8"),
    ],
)
def test_bitsandbytes_gives_its_makers_values(tmp_path, family, options, format):
    weights = check_against(tmp_path, packing.by_bitsandbytes(tmp_path, family, **options), format)
    name = "transformer.h.0.attn.c_proj.weight" if family == "gpt2" else f"{DOWN}.weight"
    original, ours = load_file(tmp_path / "plain/model.safetensors")[name], weights.read(name)
    packing.check_grids(weights, load_file(tmp_path / "plain/model.safetensors"))
    assert 0 < (ours - original).norm() / original.norm() < 0.15
    # Row 1 begins in the middle of a block.
    codes = codes_of(ours[:, 1] if family == "gpt2" else ours[1], weights.blocks(name, 1))
    table = load_file(tmp_path / "model.safetensors").get(f"{name}.quant_map", torch.arange(-127, 128))
    assert (codes[:, None] - table).abs().amin(1).max() < 1e-3


@pytest.mark.parametrize(
    ("groups", "format"),
    [
        ({"g": scheme(4, group_size=32)}, "int4"),
        ({"g": scheme(4, group_size=32, symmetric=False)}, "int4"),
        ({"g": scheme(3, strategy="channel", symmetric=False)}, "int3"),
        ({"W8A8": ["Linear"]}, "int8"),
        ({"FP8": ["Linear"]}, "fp8"),
        ({"FP8_DYNAMIC": ["Linear"]}, "fp8"),
        ({"g": scheme(8, "float", strategy="block", block_structure=[24, 64])}, "fp8"),
        ({"NVFP4": ["Linear"]}, "nvfp4"),
        ({"MXFP4A16": ["Linear"]}, "mxfp4"),
        ({"MXFP8A16": ["Linear"]}, "mxfp8"),
        ({"a": scheme(4, group_size=32), "b": scheme(8, targets=["re:.*down_proj"], group_size=16)}, "int4 and int8"),
        ({"a": scheme(8, group_size=32), "b": scheme(4, targets=["Embedding"], group_size=16)}, "int4 and int8"),
    ],
)
def test_compressed_tensors_gives_its_makers_values(tmp_path, groups, format):
    theirs = packing.by_compressed_tensors(tmp_path, groups)
    # The maker works NVFP4 out in bfloat16.
    weights = check_against(tmp_path, theirs, format, 2**-7 if format == "nvfp4" else 1e-6)
    packing.check_grids(weights, tiny.module(**packing.SIZES).state_dict())
    codes = codes_of(weights.read(f"{DOWN}.weight")[30], weights.blocks(f"{DOWN}.weight", 30))
    assert is_whole(codes) if "int" in format else torch.allclose(codes.to(torch.float8_e4m3fn).float(), codes)


def test_compressed_tensors_with_act_order(tmp_path):
    from compressed_tensors import pack_to_int32, unpack_from_int32

    theirs = packing.by_compressed_tensors(tmp_path, {"g": scheme(4, group_size=32, symmetric=False)})
    order = torch.randperm(96)

    def shuffle(held):
        codes = unpack_from_int32(held[f"{DOWN}.weight_packed"], 4, (64, 96))
        held |= {f"{DOWN}.weight_packed": pack_to_int32(codes[:, order], 4), f"{DOWN}.weight_g_idx": order.int() // 32}

    weights = weights_of(packing.edit(tmp_path, shuffle))
    assert torch.equal(weights.read(f"{DOWN}.weight"), theirs[f"{DOWN}.weight"][:, order])
    assert weights.blocks(f"{DOWN}.weight", 0).members == (order // 32).tolist()


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("llama", {"weight_block_size": None}),
        ("llama", {"weight_block_size": (16, 32), "scale_fmt": "ue8m0"}),
        ("mixtral", {"weight_block_size": (16, 32)}),
    ],
)
def test_fp8_gives_transformers_values(tmp_path, family, options):
    weights = check_against(tmp_path, packing.by_transformers_fp8(tmp_path, family, **options), "fp8")
    packing.check_grids(weights, tiny.module(family, **packing.SIZES).state_dict())


@pytest.mark.parametrize(
    ("groups", "config"),
    [
        ({"FP8": ["Linear"]}, {"quant_method": "fp8", "activation_scheme": "static"}),
        ({"FP8_DYNAMIC": ["Linear"]}, {"quant_method": "fbgemm_fp8"}),
        # As in DeepSeek-V3, the last tiles are cut short.
        (
            {"g": scheme(8, "float", strategy="block", block_structure=[24, 64])},
            {"quant_method": "fp8", "weight_block_size": [24, 64]},
        ),
    ],
)
def test_fp8_by_tensor_row_and_uneven_tile(tmp_path, groups, config):
    theirs = packing.by_compressed_tensors(tmp_path, groups)
    before = weights_of(tmp_path).blocks(f"{DOWN}.weight", 50)
    weights = check_against(packing.edit(tmp_path, quantization_config=config), theirs, "fp8")
    assert weights.blocks(f"{DOWN}.weight", 50) == before


def test_mxfp4_gives_transformers_values(tmp_path):
    weights = check_against(tmp_path, packing.with_mxfp4_experts(tmp_path), "mxfp4")
    name = "model.layers.0.mlp.experts.down_proj"
    codes = codes_of(weights.read(name)[2, :, 7], weights.blocks(name, 2 * 64 + 7))
    assert set(codes.abs().tolist()) == {0, 0.5, 1, 1.5, 2, 3, 4, 6}
    assert summarise(weights).shares[0].bits_per_weight == 4.25


def test_a_packed_model_scores_as_its_dequantised_copy(tmp_path):
    theirs = packing.by_compressed_tensors(tmp_path, {"W8A8": ["Linear"]})
    plain = tiny.module(**packing.SIZES)
    plain.load_state_dict({name: theirs[name] for name in plain.state_dict()})
    source = direct.source_of(tmp_path)
    scores = direct.model_of(source).scores([5, 9, 300])
    torch.testing.assert_close(scores, plain(torch.tensor([[5, 9, 300]])).logits[0, -1])
    assert source.notes == ["This checkpoint also quantises the activations, and that was not run here."]


def test_a_checkpoint_that_quantises_only_its_cache_is_read_as_plain(tmp_path):
    config = {"quant_method": "compressed-tensors", "format": "dense", "kv_cache_scheme": {"num_bits": 8}}
    scale = {"model.layers.0.self_attn.k_scale": torch.ones(1)}
    weights = weights_of(packing.edit(tiny.save(tmp_path), lambda held: held.update(scale), quantization_config=config))
    assert summarise(weights).format == "float32" and not weights.unused and not weights.contradictions
    assert weights.stored.runtime_tensors.keys() == scale.keys()
    packing.edit(tmp_path, lambda held: held["model.layers.0.self_attn.k_scale"].zero_())
    assert "k_scale is not a positive number" in weights_of(tmp_path).contradictions[0].how


def test_what_a_runtime_would_round_too_is_named():
    config = {"quant_method": "compressed-tensors", "config_groups": {"g": scheme(4)}, "format": "pack-quantized"}
    assert method_of({"quantization_config": config}).not_run() == []
    inner = {"text_config": {"quantization_config": config | {"kv_cache_scheme": {"num_bits": 8}}}}
    assert method_of(inner).not_run() == ["the KV cache"]


@pytest.mark.parametrize(
    ("config", "named"),
    [
        ({"quant_method": "hqq"}, "hqq"),
        ({"bits": 4}, "an unnamed method"),
        ({"bits": 4, "group_size": 64}, "MLX checkpoint of the family"),
        ({"quant_method": "fp8", "weight_scale_semantics": "other"}, "weight_scale_semantics other"),
        ({"quant_method": "gptq", "bits": 4, "checkpoint_format": "marlin"}, "marlin"),
        ({"quant_method": "gptq", "bits": 5}, "5 bits"),
        ({"quant_method": "gptq", "bits": 4, "rotation": "hadamard"}, "rotation"),
        ({"quant_method": "gptq"}, "not a valid one for gptq"),
        ({"quant_method": "awq", "version": "GEMV"}, "gemv"),
        ({"quant_method": "fp8", "weight_block_size": [0, 128]}, "weight_block_size"),
        ({"quant_method": "compressed-tensors", "sparsity_config": {"format": "sparse-bitmask"}}, "sparse-bitmask"),
        ({"quant_method": "compressed-tensors", "transform_config": {"config_groups": {}}}, "transform_config"),
        ({"quant_method": "compressed-tensors", "config_groups": {"g": scheme(4)}, "format": "marlin-24"}, "marlin-24"),
        ({"quant_method": "compressed-tensors", "config_groups": ["g"]}, "not a valid one"),
    ],
)
def test_other_packings_are_refused_by_name(config, named):
    for settings in ({"quantization_config": config}, {"text_config": {"quantization_config": config}}):
        with pytest.raises(UserError, match=named):
            method_of(settings)


def test_a_missing_extra_gives_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "bitsandbytes", None)
    with pytest.raises(UserError, match=r'pip install "\.\[bitsandbytes\]"'):
        method_of({"quantization_config": {"load_in_4bit": True}})


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folders = {name: tmp_path_factory.mktemp(name) for name in KINDS}
    packing.with_recorded_layer(folders["mlx"], "mlx-4")
    packing.with_recorded_layer(folders["gptq"], "autogptq-4")
    packing.with_recorded_layer(folders["awq"], "autoawq")
    packing.by_bitsandbytes(folders["nf4"], **NF4, bnb_4bit_use_double_quant=True)
    packing.by_bitsandbytes(folders["int8"], load_in_8bit=True)
    packing.by_compressed_tensors(folders["int4"], {"g": scheme(4, group_size=32, symmetric=False)})
    packing.by_transformers_fp8(folders["fp8"], weight_block_size=(16, 32))
    packing.with_mxfp4_experts(folders["mxfp4"])
    return folders


@pytest.mark.parametrize("kind", KINDS)
def test_any_part_that_is_lost_or_cut_is_named_with_its_file(made, kind):
    source, whole = direct.source_of(made[kind]), (made[kind] / "model.safetensors").read_bytes()
    parts = [name for name in load_file(made[kind] / "model.safetensors") if "down_proj" in name]
    parts = [name for name in parts if not name.endswith(("bias", "weight_format"))]
    assert len(parts) > 1
    for part in parts:
        for damage in (
            lambda held, part=part: held.pop(part),
            lambda held, part=part: held.update({part: held[part][: len(held[part]) // 2]}),
        ):
            packing.edit(made[kind], damage)
            with pytest.raises(BrokenMatrix, match=r"model\.safetensors .*down_proj") as caught:
                open_weights(source)
            assert caught.value.tensor in (f"{DOWN}.weight", "model.layers.0.mlp.experts.down_proj")
            (made[kind] / "model.safetensors").write_bytes(whole)


@pytest.mark.parametrize("kind", ["gptq", "awq", "nf4", "int4", "mxfp4"])
def test_memory_is_reckoned_from_weights_and_not_words(made, kind):
    values = summarise(weights_of(made[kind])).values
    assert 4 * values <= direct.source_of(made[kind]).loaded_bytes < 1.1 * 4 * values


ABSURD = torch.tensor(list(json.dumps({"shape": [2**40, 2**40], "blocksize": 64}).encode()), dtype=torch.uint8)


@pytest.mark.parametrize(
    ("kind", "part", "tensor", "cause"),
    [
        ("nf4", "weight.quant_state.bitsandbytes__nf4", ABSURD, "promises"),
        ("int4", "weight_shape", torch.tensor([2**40, 2**40]), "the rest of its matrix needs"),
        ("int4", "weight_g_idx", torch.zeros(96, dtype=torch.int32), "32 columns in each group"),
        ("gptq", "g_idx", torch.full((64,), 2**30, dtype=torch.int32), "beyond the 2"),
        ("int8", "weight_format", torch.tensor(2, dtype=torch.uint8), "one kind of GPU"),
        ("awq", "act.scales", torch.ones(64), "activation function"),
        ("fp8", "weight", torch.zeros(64, 48, dtype=torch.int8), "is int8, not float8"),
    ],
)
def test_parts_that_make_no_sense_are_refused(made, tmp_path, kind, part, tensor, cause):
    folder = packing.edit(
        shutil.copytree(made[kind], tmp_path / kind), lambda held: held.update({f"{DOWN}.{part}": tensor})
    )
    with pytest.raises(UserError, match=rf"model\.safetensors .*{cause}"):
        weights_of(folder).read(f"{DOWN}.weight")


@pytest.mark.parametrize("kind", ["gptq", "nf4", "int8", "fp8", "mlx"])
def test_codes_without_their_config_are_not_taken_for_weights(made, tmp_path, kind):
    with pytest.raises(UserError, match="no quantization_config"):
        weights_of(packing.edit(shutil.copytree(made[kind], tmp_path / kind), quantization_config=None))


def test_plain_weights_under_a_quantised_config_are_refused(tmp_path):
    with pytest.raises(UserError, match=r"quantised \(gptq\), but no tensor"):
        weights_of(packing.edit(tiny.save(tmp_path), quantization_config={"quant_method": "gptq", "bits": 4}))
