"""Checkpoints that are odd, and checkpoints that are broken."""

import json
import shutil

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from innerproduct.base.errors import UserError
from innerproduct.sources import fit
from tests.support import tiny
from tests.support.direct import measure, model_of, source_of


@pytest.fixture
def folder(llama, tmp_path):
    return shutil.copytree(llama, tmp_path / "a folder with spaces")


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


def test_tying_changes_the_parameters_and_not_the_work(llama, tmp_path):
    tied = source_of(tiny.save(tmp_path / "tied", tiny.module(tie_word_embeddings=True)))
    one, two = measure("work", tied), measure("work", source_of(llama))
    assert two["parameters"] - one["parameters"] == 512 * 32 and two["multiply_adds"] == one["multiply_adds"]


def test_tying_is_measured_and_then_compared_with_the_config(folder):
    untied = measure("work", source_of(folder))["parameters"]
    edit_config(folder, tie_word_embeddings=True)
    rank = measure("rank", source_of(folder))
    assert (rank["tied"], rank["tied_in_config"]) == (False, True)
    assert measure("work", source_of(folder))["parameters"] == untied


def test_a_head_size_that_is_not_the_width_over_the_heads():
    tiny.config(head_dim=16).to_json_file("config.json")
    block = measure("shapes", source_of(architecture="config.json"), batches=[1], tokens=[5])["cases"][0]["blocks"][0]
    weights = {one["name"]: one["operand"] for one in block["operations"]}
    assert [weights[f"self_attn.{name}_proj"] for name in "qkv"] == [[64, 32], [32, 32], [32, 32]]
    assert (block["attention"]["scores"], block["attention"]["k"]) == ([1, 4, 5, 5], [1, 2, 5, 16])


def test_a_model_that_runs_every_expert_has_fewer_active_parameters_than_work():
    experts = {"num_local_experts": 4, "num_experts_per_tok": 1, "intermediate_size_mlp": 48, "head_dim": 8}
    tiny.config("llama4_text", **experts).to_json_file("config.json")
    work = measure("work", source_of(architecture="config.json"))
    assert work["parameters"] - work["active_parameters"] == 2 * 3 * (3 * 32 * 48)
    assert work["multiply_adds"] > work["active_parameters"]


def test_a_multimodal_checkpoint_is_measured_by_its_text_part(tmp_path):
    vision = {"hidden_size": 16, "intermediate_size": 600, "num_hidden_layers": 4, "num_attention_heads": 2}
    text = tiny.config("gemma3_text")
    config = transformers.Gemma3Config(text_config=text, vision_config={**vision, "image_size": 16, "patch_size": 4})
    config.mm_tokens_per_image = 4
    source = source_of(tiny.save(tmp_path / "both", transformers.AutoModelForCausalLM.from_config(config)))
    work = measure("work", source)
    assert work["parameters"] == tiny.module("gemma3_text").num_parameters() and work["beyond_text"] > 0
    assert measure("project", source)["matching"] == work["matrices"] == 15
    assert measure("rows", source)["matrix"].endswith("language_model.layers.0.mlp.gate_proj")


def test_pickled_weights_and_a_path_from_home_give_the_same_numbers(folder, llama, monkeypatch):
    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    monkeypatch.setenv("HOME", str(folder.parent))
    assert measure("rank", source_of(f"~/{folder.name}")) == measure("rank", source_of(llama))


def test_not_finite_weights_and_zero_rows_are_findings(project, folder, llama):
    def spoil(tensors):
        tensors["model.layers.0.mlp.up_proj.weight"][0, :2] = torch.tensor([torch.nan, torch.inf])
        tensors["model.embed_tokens.weight"][tiny.tokenizer().encode(" Paris")] = 0

    edit_weights(folder, spoil)
    models = [{"name": "spoilt", "path": str(folder)}, {"name": "whole", "path": str(llama)}]
    project.configure(models=models, compare=[["whole", "spoilt"]]).run()
    model = project.numbers["models"]["spoilt"]
    assert model["checkpoint"]["not_finite"] == [{"tensor": "model.layers.0.mlp.up_proj.weight", "values": 2}]
    assert model["dot"]["score"] is None and model["near"]["words"][0]["nearest"] == []
    assert model["project"]["matching"] < model["project"]["matrices"] and model["project"]["different"] == []
    assert "spoilt has weights that are not finite" in project.prose and "all zeros for 1 token" in project.prose


@pytest.mark.parametrize("name", ["lm_head.weight", "model.layers.1.mlp.up_proj.weight", "model.norm.weight"])
def test_a_missing_tensor_is_named(folder, name):
    edit_weights(folder, lambda tensors: tensors.pop(name))
    assert f"lacks {name}" in refusal(folder)


def test_a_tensor_of_the_wrong_shape_is_named(folder):
    edit_config(folder, intermediate_size=40)
    assert "mlp.down_proj.weight is [32, 48], not [32, 40]" in refusal(folder)


def test_a_truncated_file(folder):
    weights = folder / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-100])
    assert "model.safetensors is truncated" in refusal(folder)


def test_a_missing_shard(tmp_path):
    shard = sorted(tiny.save(tmp_path / "sharded", max_shard_size="40KB").glob("*.safetensors"))[1]
    shard.unlink()
    assert shard.name in refusal(shard.parent)


def test_an_adapter_alone(tmp_path):
    (tmp_path / "adapter_config.json").write_text("{}")
    assert "Merge the adapter" in refusal(tmp_path)


def test_no_tokenizer(folder):
    for file in folder.glob("tokenizer*"):
        file.unlink()
    assert "no tokenizer" in refusal(folder)


@pytest.mark.parametrize("kind", [transformers.BertForMaskedLM, transformers.BertModel, transformers.BertLMHeadModel])
def test_an_encoder(tmp_path, kind):
    tiny.save(tmp_path / "bert", kind(tiny.config("bert")))
    assert "not a causal language model" in refusal(tmp_path / "bert")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"quantization_config": {"quant_method": "gptq"}}, "quantised (gptq"),
        ({"num_hidden_layers": 1_000_000}, "num_hidden_layers to 1,000,000; the limit is 1,024"),
        ({"model_type": "lama"}, "Did you mean 'llama'?"),
        ({"model_type": "t5"}, "not a causal language model"),
        ({"model_type": "own", "auto_map": {"AutoModelForCausalLM": "own.Own"}}, "trust_remote_code"),
        ({"hidden_size": "wide"}, "config.json is not valid"),
        ({"deep": json.loads("[" * 40 + "]" * 40)}, "nested deeper"),
    ],
)
def test_a_config_json_that_cannot_be_used(folder, changes, message):
    edit_config(folder, **changes)
    assert message in refusal(folder)


def test_weights_larger_than_memory(folder, monkeypatch):
    monkeypatch.setattr(fit, "free_memory", lambda: 1000)
    message = refusal(folder)
    assert "dtype: bfloat16" in message and "weights: false" in message


def test_dtype_auto_is_the_checkpoints_own(tmp_path):
    folder = tiny.save(tmp_path / "half", tiny.module().to(torch.bfloat16))
    assert model_of(source_of(folder, dtype="auto")).dtype == torch.bfloat16
    assert model_of(source_of(folder)).dtype == torch.float32
