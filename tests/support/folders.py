"""Checkpoint folders of each kind, and ways to spoil them."""

import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

from innerproduct.base.errors import UserError
from tests.support import tiny
from tests.support.direct import measure, source_of

OWN_CODE = """
from transformers import LlamaConfig, LlamaForCausalLM


class OwnConfig(LlamaConfig):
    model_type = "own"


class OwnModel(LlamaForCausalLM):
    config_class = OwnConfig

    def forward(self, **arguments):
        output = super().forward(**arguments)
        output.logits = output.logits * {factor}
        return output
"""


def edit_weights(folder, change):
    tensors = load_file(folder / "model.safetensors")
    change(tensors)
    save_file({name: tensor.clone() for name, tensor in tensors.items()}, folder / "new", {"format": "pt"})
    (folder / "new").replace(folder / "model.safetensors")


def edit_config(folder, **changes):
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | changes))


def refusal(folder, **entry):
    with pytest.raises(UserError) as caught:
        measure("work", source_of(folder, **entry))
    return str(caught.value)


def save_own_code(folder, llama, factor, repo=""):
    """A Llama whose own code multiplies every score."""
    shutil.copytree(llama, folder)
    (folder / "own.py").write_text(OWN_CODE.format(factor=factor))
    classes = {"AutoConfig": f"{repo}own.OwnConfig", "AutoModelForCausalLM": f"{repo}own.OwnModel"}
    edit_config(folder, model_type="own", auto_map=classes)
    return folder


def save_adapter(folder, base, seed=0):
    """A LoRA on one matrix of the tiny Llama. Returns a folder with the merged model."""
    folder.mkdir(parents=True)
    model, layer = tiny.module(), "model.layers.0.self_attn.o_proj"
    torch.manual_seed(seed)
    a, b = torch.randn(2, 32) / 4, torch.randn(32, 2) / 4
    tensors = {f"base_model.model.{layer}.lora_A.weight": a, f"base_model.model.{layer}.lora_B.weight": b}
    save_file(tensors, folder / "adapter_model.safetensors")
    config = {"peft_type": "LORA", "r": 2, "lora_alpha": 2, "target_modules": [layer], "base_model_name_or_path": base}
    (folder / "adapter_config.json").write_text(json.dumps(config))
    model.get_submodule(layer).weight.data += b @ a
    return tiny.save(folder.with_name(f"merged-{folder.name}"), model)
