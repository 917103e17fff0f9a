"""Checkpoints that are odd, and checkpoints that are broken."""

import json
import shutil

import pytest
import torch
import transformers
from safetensors.torch import load_file
from sentencepiece import SentencePieceProcessor, SentencePieceTrainer

from innerproduct.base.errors import UserError
from innerproduct.base.paths import ARCHITECTURES
from innerproduct.config.entries import Entry
from innerproduct.formats.registry import open_weights
from innerproduct.probe.loading import load, load_tokenizer
from innerproduct.sources.model_config import read_model_config
from innerproduct.sources.resolve import Resolver
from innerproduct.sources.shapes import same_shapes, shape_settings
from tests.support import tiny
from tests.support.direct import measure, model_of, source_of
from tests.support.folders import edit_config, edit_weights, refusal, save_own_code


@pytest.fixture
def folder(llama, tmp_path):
    return shutil.copytree(llama, tmp_path / "a folder with spaces")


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


@pytest.mark.parametrize(
    ("change", "how"),
    [
        ({"shape": [2**40, 2**40]}, "does not fill"),
        ({"data_offsets": [0, 2**62]}, "does not fill"),
        ({"shape": [-512, -32]}, "cannot be read"),
        ({"shape": "wide"}, "cannot be read"),
        ({"data_offsets": [64, 64 + 512 * 32 * 4]}, "where the tensor before it ends"),
    ],
)
def test_a_header_that_claims_what_the_file_does_not_hold(folder, change, how):
    content = (folder / "model.safetensors").read_bytes()
    end = 8 + int.from_bytes(content[:8], "little")
    header = json.loads(content[8:end])
    header["lm_head.weight"] |= change
    text = json.dumps(header).encode()
    (folder / "model.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + content[end:])
    assert "model.safetensors is truncated or damaged" in refusal(folder) and how in refusal(folder)


def test_a_compared_model_that_is_damaged_has_a_fault_and_does_not_load(folder):
    (folder / "model.safetensors").write_bytes(b"\xff" * 100)
    [source] = Resolver({}).resolve([Entry("m", path=str(folder))], tolerated=["m"])
    assert source.status == "measured" and str(folder) not in source.fault and source.settings
    for attempt in (load, open_weights):
        with pytest.raises(UserError, match=r"model\.safetensors is truncated"):
            attempt(source)


def test_a_missing_expert_is_named_as_it_would_be_stored(tmp_path):
    name = "model.layers.1.block_sparse_moe.experts.3.w3.weight"
    edit_weights(tiny.save(tmp_path / "moe", tiny.module("mixtral")), lambda tensors: tensors.pop(name))
    assert f"lacks {name}." in refusal(tmp_path / "moe")


def test_a_models_own_code_runs_and_is_part_of_its_identity(llama, tmp_path):
    double, triple = (save_own_code(tmp_path / str(factor), llama, factor) for factor in (2, 3))
    source = source_of(double, trust_remote_code=True)
    assert measure("dot", source)["score"] == 2 * measure("dot", source_of(llama))["score"]
    assert measure("work", source)["parameters"] == measure("work", source_of(llama))["parameters"]
    for how in ({}, {"weights": False}):
        assert len({source_of(one, trust_remote_code=True, **how).identity for one in (double, triple)}) == 2


def test_a_tokenizer_that_is_only_a_sentencepiece_model(folder):
    for file in folder.glob("tokenizer*"):
        file.unlink()
    with (folder / "tokenizer.model").open("wb") as stream:
        options = {"vocab_size": 340, "model_type": "bpe", "byte_fallback": True, "minloglevel": 2}
        SentencePieceTrainer.train(sentence_iterator=iter([tiny.TEXT]), model_writer=stream, **options)
    (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "LlamaTokenizer"}')
    expected = SentencePieceProcessor(model_file=str(folder / "tokenizer.model")).encode("The capital of France")
    assert load_tokenizer(source_of(folder)).encode("The capital of France", add_special_tokens=False) == expected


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
        ({"quantization_config": {"quant_method": "aqlm"}}, "cannot be read here: aqlm"),
        ({"text_config": {"quantization_config": {"quant_method": "aqlm"}}}, "cannot be read here: aqlm"),
        ({"num_hidden_layers": -1}, "num_hidden_layers to -1, but a count cannot be negative"),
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


def test_an_architecture_is_known_by_what_decides_its_shapes():
    for file in ARCHITECTURES.glob("*.json"):
        shipped = read_model_config(file)
        saved_again = json.loads(transformers.AutoConfig.from_pretrained(file).to_json_string())
        further = {"eos_token_id": 9, "dtype": "float32", "block_mlp_init_scale": 1.0, "num_heads": 16}
        assert same_shapes(shape_settings(shipped), shape_settings(saved_again | further)), file
        changes = {
            "vocab_size": 9,
            "num_attention_heads": 2,
            "mlp_bias": True,
            "num_key_value_heads": 1,
            "model_type": "other",
        }
        for key, value in changes.items():
            assert not same_shapes(shape_settings(shipped), shape_settings(shipped | {key: value})), (file, key)


def test_loading_leaves_the_precision_flags_readable(llama):
    load(source_of(llama))
    with torch.backends.cudnn.flags(enabled=False):  # as torch.export does
        assert not torch.backends.cuda.matmul.allow_tf32
    assert not torch.backends.cudnn.allow_tf32


def test_dtype_auto_is_the_checkpoints_own(tmp_path):
    folder = tiny.save(tmp_path / "half", tiny.module().to(torch.bfloat16))
    assert model_of(source_of(folder, dtype="auto")).dtype == torch.bfloat16
    assert model_of(source_of(folder)).dtype == torch.float32
