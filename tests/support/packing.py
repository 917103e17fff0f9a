"""Tiny quantised checkpoints, each written by its format's maker, with the values that the maker reads back."""

import json
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import torch
import transformers
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from innerproduct.formats.bitsandbytes.reader import library
from tests.support import tiny
from tests.support.record_packed import FILE

library()  # before PEFT or transformers import bitsandbytes in a way that may ask the Hub for a kernel

SIZES = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 1}
with safe_open(FILE, "pt") as opened:
    RECORDED = json.loads(opened.metadata()["configs"])


def edit(folder, change=None, file="model.safetensors", **settings):
    """Change a checkpoint's tensors in place, or its config."""
    if change:
        tensors = {name: tensor.clone() for name, tensor in load_file(Path(folder, file)).items()}
        change(tensors)
        save_file({name: one.contiguous() for name, one in tensors.items()}, Path(folder, file), {"format": "pt"})
    config = Path(folder, "adapter_config.json" if "adapter" in file else "config.json")
    config.write_text(json.dumps(json.loads(config.read_text()) | settings))
    return folder


def check_grids(weights, originals):
    """Each quantised tensor keeps to its grid, and that grid is not so wide that it says nothing."""
    grids = {name: stored.grid for name, stored in weights.tensors.items() if stored.grid and name in originals}
    assert grids
    for name, grid in grids.items():
        original = originals[name].float()
        error, largest = (
            torch.max_pool2d(values.abs().reshape(-1, *values.shape[-2:]), grid.tile, ceil_mode=True)
            for values in (weights.read(name) - original, original)
        )
        assert (error <= grid.bound * largest + grid.floor).all(), name
        assert grid.usual / 10 < (error / largest).median() <= grid.usual, name


def loaded(folder, **options):
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, **options)


@torch.compiler.set_stance("force_eager")
def portable_4bit_kernel(codes, scales, block, kind, shape, dtype):
    """The maker's own, in PyTorch. Its AVX-512 kernel misreads a block that runs on into the next row."""
    from bitsandbytes.backends.default import ops

    table = ops._get_4bit_code(kind, codes.device)
    return ops._dequantize_4bit_compute(codes.view(torch.uint8).flatten(), scales, table, block, shape, dtype)


def by_bitsandbytes(folder, family="llama", **options):
    config = transformers.BitsAndBytesConfig(**options)
    sizes = {"num_hidden_layers": 1} | ({"intermediate_size": 96} if family == "llama" else {})
    plain = tiny.save(folder / "plain", tiny.module(family, **sizes))
    tiny.save(folder, loaded(plain, quantization_config=config, device_map="cpu"))
    quantised = loaded(folder, device_map="cpu")
    with mock.patch.object(torch.ops.bitsandbytes.dequantize_4bit, "default", portable_4bit_kernel):
        read_back = quantised.dequantize().state_dict()
    # transformers gives a Conv1D back as a Linear.
    return {
        name: one.T if family == "gpt2" and ".c_" in name and one.ndim == 2 else one for name, one in read_back.items()
    }


def by_compressed_tensors(folder, groups, family="llama", **settings):
    from compressed_tensors import ModelCompressor, QuantizationConfig, quantization
    from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam

    model = tiny.module(family, **SIZES)
    quantization.apply_quantization_config(
        model, QuantizationConfig(config_groups=groups, ignore=["lm_head"], **settings)
    )
    for layer in model.modules():
        if (scheme := getattr(getattr(layer, "quantization_scheme", None), "weights", None)) is None:
            continue
        weight, overall = layer.weight.data, None
        tiles = {"tensor": weight.shape, "channel": (1, weight.shape[1]), "block": scheme.block_structure}
        tile = tuple(tiles.get(scheme.strategy) or (1, scheme.group_size))
        low, high = (sign * torch.max_pool2d(sign * weight[None], tile, ceil_mode=True)[0] for sign in (-1, 1))
        if scheme.strategy == "tensor_group":
            layer.weight_global_scale.data = overall = generate_gparam(weight.min(), weight.max())
        scale, zero_point = calculate_qparams(low, high, scheme, overall)
        layer.weight_scale.data = scale.reshape(layer.weight_scale.shape)
        layer.weight_zero_point.data = zero_point.reshape(layer.weight_scale.shape)
    compressor = ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    tiny.save(folder, model)
    compressor.update_config(folder)
    compressor.decompress_model(model)
    return model.state_dict()


def by_transformers_fp8(folder, family="llama", **options):
    """Its loader dequantises where there is no GPU."""
    from transformers.integrations.finegrained_fp8 import Fp8Quantize

    config = transformers.FineGrainedFP8Config(**options)
    quantise = Fp8Quantize(SimpleNamespace(quantization_config=config)).convert
    tiny.save(folder, tiny.module(family, **SIZES))
    chosen = ("proj.weight", "w1.weight", "w2.weight", "w3.weight")
    edit(folder, lambda held: held.update(quantise({name: held[name] for name in held if name.endswith(chosen)})))
    edit(folder, quantization_config=config.to_dict())
    return loaded(folder, quantization_config=transformers.FineGrainedFP8Config(dequantize=True)).state_dict()


def with_mxfp4_experts(folder):
    """Random codes, since the maker's quantiser needs a GPU. transformers reads them back."""

    def pack(tensors):
        for name in [name for name in tensors if name.endswith(("gate_up_proj", "down_proj"))]:
            experts, inputs, outputs = tensors.pop(name).shape
            tensors[f"{name}_blocks"] = torch.randint(256, (experts, outputs, inputs // 32, 16), dtype=torch.uint8)
            tensors[f"{name}_scales"] = torch.randint(120, 125, (experts, outputs, inputs // 32), dtype=torch.uint8)

    edit(tiny.save(folder, tiny.module("gpt_oss", **SIZES)), pack, quantization_config={"quant_method": "mxfp4"})
    return loaded(folder, quantization_config=transformers.Mxfp4Config(dequantize=True)).state_dict()


def with_recorded_layer(folder, case, family="llama"):
    """A model whose narrowing matrix is the recorded one. Gives that layer's name, and the maker's [out, in] values."""
    layer = "transformer.h.0.mlp.c_proj" if family == "gpt2" else "model.layers.0.mlp.down_proj"
    width = {"n_inner" if family == "gpt2" else "intermediate_size": 64}
    parts = {name.split("/")[1]: one for name, one in load_file(FILE).items() if name.split("/")[0] == case}
    values = parts.pop("values")

    def pack(tensors):
        del tensors[f"{layer}.weight"]
        tensors.update({f"{layer}.{part}": tensor for part, tensor in parts.items()})

    edit(tiny.save(folder, tiny.module(family, num_hidden_layers=1, **width)), pack, quantization_config=RECORDED[case])
    return layer, values
