"""Record tests/data/packed-layers.safetensors: one layer as each of these makers packs and dequantises it.

Their packages ask for another torch, for CUDA or for a Mac, so the tests cannot install them. To record it again, put
auto-gptq 0.7.1, GPTQModel 7.7.0, autoawq 0.2.9 and mlx[cpu] 0.32.5 into one folder, with logbar, device-smi,
threadpoolctl and pypcre but no other dependencies. Unpack the source of GPTQModel 6.0.3 there too, and run
`python -m tests.support.record_packed FOLDER`.
"""

import ast
import json
import sys
from pathlib import Path
from types import ModuleType, SimpleNamespace
from unittest import mock

import torch
from safetensors.torch import save_file

FILE = Path(__file__).parents[1] / "data" / "packed-layers.safetensors"
INPUTS, OUTPUTS = 64, 32
PARTS = ("qweight", "qzeros", "scales", "g_idx")


def without_their_init(folder, *packages):
    """Each package's __init__ imports every model and kernel that it knows."""
    for name in packages:
        sys.modules[name] = ModuleType(name)
        sys.modules[name].__path__ = [str(Path(folder, *name.split(".")))]


def layer(with_zero=False):
    torch.manual_seed(0)
    linear = torch.nn.Linear(INPUTS, OUTPUTS, bias=False).requires_grad_(False)
    if with_zero:
        linear.weight[3].abs_()  # so that its zero points are 0
    return linear


def calibrated(linear, bits, group_size, sym, desc_act):
    from auto_gptq.quantization.gptq import GPTQ

    torch.cuda.synchronize = lambda: None
    gptq = GPTQ(linear)
    gptq.quantizer.configure(bits, perchannel=True, sym=sym)
    gptq.add_batch(torch.randn(1, 256, INPUTS) * (0.2 + torch.rand(INPUTS)), None)
    return gptq.fasterquant(group_size=group_size, actorder=desc_act)


def by_auto_gptq(**config):
    from auto_gptq.nn_modules.qlinear.qlinear_cuda import QuantLinear

    linear, packed = layer(), QuantLinear(config["bits"], config["group_size"], INPUTS, OUTPUTS, False)
    packed.pack(linear, *calibrated(linear, **config))
    tensors = {part: getattr(packed, part) for part in PARTS}
    return {"quant_method": "gptq", **config}, tensors, packed(torch.eye(INPUTS)).T


def to_first_format_in_6(folder):
    """Two releases cannot be imported side by side, so the one function is taken from its source."""
    source = ast.parse(Path(folder, "gptqmodel-6.0.3/gptqmodel/utils/model.py").read_text())
    [function] = [node for node in source.body if getattr(node, "name", "") == "convert_gptq_v2_to_v1_format_module"]
    names = {"BaseQuantLinear": object, "QuantizeConfig": object, "log": mock.Mock()}
    exec(ast.unparse(function), names)
    return names[function.name]


def by_gptqmodel(checkpoint_format, older=None, declared_bits=None, **config):
    from gptqmodel.nn_modules.qlinear.torch import TorchLinear
    from gptqmodel.utils.model import convert_gptq_v2_to_v1_format_module

    linear = layer(with_zero=True)
    packed = TorchLinear(**config, in_features=INPUTS, out_features=OUTPUTS, register_buffers=True)
    packed.pack_original(linear, *calibrated(linear, **config))
    packed.optimize = lambda *_, **__: None
    packed.post_init()
    values = packed.dequantize_weight().T
    if declared_bits:
        config |= {"bits": declared_bits, "dynamic": {"+:.*(down|c)_proj": {"bits": config["bits"]}}}
    if checkpoint_format == "gptq":
        convert = older or convert_gptq_v2_to_v1_format_module
        convert(packed, SimpleNamespace(bits=config["bits"], pack_dtype=torch.int32))
    release = "gptqmodel:6.0.3" if older else "gptqmodel:7.7.0"
    config |= {"checkpoint_format": checkpoint_format, "meta": {"quantizer": [release]}}
    return {"quant_method": "gptq", **config}, {part: getattr(packed, part) for part in PARTS}, values


def by_autoawq(group_size):
    from awq.modules.linear.gemm import WQLinear_GEMM
    from awq.utils.packing_utils import dequantize_gemm

    linear = layer(with_zero=True)
    groups = linear.weight.view(OUTPUTS, -1, group_size)
    low, high = groups.amin(2).clamp(max=0), groups.amax(2)
    scales = ((high - low) / 14).half().float()
    zeros = (-low / scales).round()
    packed = WQLinear_GEMM.from_linear(linear, 4, group_size, False, scales.T.contiguous(), zeros.T.contiguous())
    tensors = {part: getattr(packed, part) for part in PARTS[:3]}
    config = {"quant_method": "awq", "bits": 4, "group_size": group_size, "version": "gemm", "zero_point": True}
    return config, tensors, dequantize_gemm(*tensors.values(), 4, group_size).T


def by_gptqmodel_in_fp8(**options):
    from gptqmodel.nn_modules.qlinear.fp8 import TorchFP8Linear

    packed = TorchFP8Linear(8, -1, True, False, INPUTS, OUTPUTS, **options)
    packed.pack_original(layer(), None, None)
    config = {"quant_method": "fp8", "bits": 8, "weight_scale_semantics": "inverse", **options}
    tensors = {part: getattr(packed, part) for part in ("weight", "weight_scale_inv")}
    return config, tensors, packed.dequantize_weight(dtype=torch.float32).T


def by_mlx(**config):
    import mlx.core as mx
    import numpy as np

    parts = mx.quantize(mx.array(layer().weight.numpy()), **config)
    *tensors, values = (torch.from_numpy(np.array(part)) for part in (*parts, mx.dequantize(*parts, **config)))
    return config | {"mode": "affine"}, dict(zip(("weight", "scales", "biases"), tensors, strict=True)), values


def main(folder):
    sys.path.insert(0, folder)
    without_their_init(folder, "auto_gptq", "gptqmodel", "gptqmodel.models", "awq", "awq.modules.linear")
    sys.modules["gptqmodel"].DEBUG_ON = False
    cases = {
        "autoawq": by_autoawq(32),
        "autogptq-whole-row": by_auto_gptq(bits=4, group_size=-1, sym=True, desc_act=False),
    }
    for bits in (2, 3, 4, 8):
        config = {"bits": bits, "group_size": 32, "sym": False, "desc_act": True}
        cases[f"autogptq-{bits}"] = by_auto_gptq(**config)
        cases[f"gptqmodel-{bits}"] = by_gptqmodel("gptq", **config)
    cases["gptqmodel-v2"] = by_gptqmodel("gptq_v2", bits=4, group_size=32, sym=False, desc_act=False)
    older, config = to_first_format_in_6(folder), {"group_size": 32, "sym": False, "desc_act": False}
    cases["gptqmodel6-3"] = by_gptqmodel("gptq", older, bits=3, **config)
    cases["gptqmodel6-8-among-4"] = by_gptqmodel("gptq", older, declared_bits=4, bits=8, **config)
    cases["gptqmodel-8-among-4"] = by_gptqmodel("gptq", declared_bits=4, bits=8, **config)
    cases["gptqmodel-fp8-row"] = by_gptqmodel_in_fp8(weight_scale_method="row")
    cases["gptqmodel-fp8-tensor"] = by_gptqmodel_in_fp8(weight_scale_method="tensor", format="float8_e5m2")
    cases["gptqmodel-fp8-block"] = by_gptqmodel_in_fp8(weight_scale_method="block", weight_block_size=[16, 32])
    cases |= {f"mlx-{bits}": by_mlx(bits=bits, group_size=32) for bits in (3, 4, 6)}
    tensors = {
        f"{case}/{part}": tensor.contiguous().clone()
        for case, (_, parts, values) in cases.items()
        for part, tensor in {**parts, "values": values.half()}.items()
    }
    save_file(tensors, FILE, {"configs": json.dumps({case: config for case, (config, _, _) in cases.items()})})


if __name__ == "__main__":
    main(sys.argv[1])
