"""Adapters against PEFT's own scores, and what is refused."""

import shutil

import pytest
import torch
from safetensors.torch import load_file

from innerproduct.base.errors import UserError
from innerproduct.formats.registry import open_weights
from innerproduct.formats.summary import summarise
from innerproduct.probe.loading import load
from tests.support import direct, packing, tiny

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:peft")
FILE = "adapter_model.safetensors"
IDS = [5, 9, 300, 3, 41]
Q = "base_model.model.model.layers.0.self_attn.q_proj"
ALL, TIED = {"target_modules": "all-linear"}, {"tie_word_embeddings": True}
TABLES = ["embed_tokens", "lm_head"]


def trained(folder, base, rows=None, safe=True, **options):
    """Saves an adapter of the model in `base`, and gives PEFT's model."""
    import peft

    model = packing.loaded(base)
    if rows:
        model.resize_token_embeddings(rows, mean_resizing=False)
    config = peft.LoraConfig(**{"r": 2, "lora_alpha": 6, "task_type": "CAUSAL_LM"} | options)
    model = peft.get_peft_model(model, config)
    for parameter in (one for one in model.parameters() if one.requires_grad):
        parameter.data += 0.1 * torch.randn_like(parameter)
    model.save_pretrained(folder, safe_serialization=safe)
    return model.eval()


def check_merged(folder, theirs):
    model = load(direct.source_of(folder))
    ours = model.module.state_dict()
    torch.testing.assert_close(ours, theirs.state_dict())
    torch.testing.assert_close(model.scores(IDS), theirs(torch.tensor([IDS])).logits[0, -1], atol=1e-4, rtol=1e-4)
    return model


@pytest.mark.parametrize(
    ("family", "changes", "options"),
    [
        ("llama", {}, {"safe": False}),
        (
            "llama",
            {},
            {**ALL, "rank_pattern": {"q_proj": 5, "^model.layers.1.*up_proj": 1}, "alpha_pattern": {"v_proj": 1}},
        ),
        ("llama", {}, {"target_modules": r".*\.0\..*[qo]_proj", "use_rslora": True, "rank_pattern": {"o_proj": 7}}),
        ("llama", {}, {"target_modules": ["q_proj", "up_proj", *TABLES], "use_dora": True}),
        ("llama", {}, {"modules_to_save": ["norm", "lm_head"], "layers_to_transform": [1]}),
        ("llama", {}, {"rows": 520, "safe": False, "target_modules": ["q_proj", *TABLES]}),
        ("llama", {}, {"trainable_token_indices": {"embed_tokens": [3, 5], "lm_head": [4]}}),
        ("llama", TIED, {"rows": 520}),
        ("llama", TIED, {"rows": 520, "trainable_token_indices": [3, 515]}),
        ("llama", TIED, {"rows": 520, "modules_to_save": TABLES}),
        ("llama", TIED, {"modules_to_save": ["embed_tokens"]}),
        ("llama", TIED, {"modules_to_save": ["lm_head"], "target_modules": ["embed_tokens"]}),
        ("llama", TIED, {"modules_to_save": ["lm_head"], "ensure_weight_tying": True}),
        ("llama", TIED, {"target_modules": ["lm_head"]}),
        ("llama", TIED, {"target_modules": TABLES, "use_dora": True}),
        ("llama", TIED, {"target_modules": ["embed_tokens"], "ensure_weight_tying": True}),
        ("llama", TIED, {"rows": 520, "target_modules": ["embed_tokens"]}),
        ("llama", TIED, {"target_modules": ["lm_head"], "trainable_token_indices": [3, 5]}),
        ("gemma2", {}, {"target_modules": ["embed_tokens"]}),
        ("lfm2", {}, {"target_modules": ["lm_head"]}),
        ("gpt2", {}, {**ALL, "lora_bias": True}),
        (
            "gpt2",
            {},
            {"target_modules": ["c_proj", "wpe"], "use_dora": True, "bias": "all", "modules_to_save": ["wte"]},
        ),
        ("gpt_neox", {}, {"bias": "lora_only", "modules_to_save": ["lm_head"]}),
        ("mixtral", {}, {"target_modules": ["q_proj", "w1", "w2", "w3", "gate"]}),
        (
            "qwen3_moe",
            {"moe_intermediate_size": 32},
            {"target_modules": [], "target_parameters": ["experts.down_proj"]},
        ),
        ("gpt_oss", {}, {"target_modules": ["q_proj"], "target_parameters": ["down_proj", "gate_up_proj"]}),
    ],
)
def test_an_adapter_scores_as_it_did_in_training(tmp_path, family, changes, options):
    base = tiny.save(tmp_path / "base", tiny.module(family, **changes))
    theirs, model = trained(tmp_path / "lora", base, **options), load(direct.source_of(tmp_path / "lora"))
    torch.testing.assert_close(model.scores(IDS), theirs(torch.tensor([IDS])).logits[0, -1], atol=1e-4, rtol=1e-4)
    if not any("as two matrices" in note for note in model.source.notes):
        torch.testing.assert_close(model.module.state_dict(), theirs.merge_and_unload().state_dict())


def test_an_adapter_from_before_experts_were_stacked(tmp_path):
    import peft

    base = tiny.save(tmp_path / "base", tiny.module("mixtral"))
    trained(tmp_path / "lora", base, target_modules=["q_proj"])

    def add_experts(held):
        for name, weight in load_file(base / "model.safetensors").items():
            if "block_sparse_moe" in name:
                layer = f"base_model.model.{name.removesuffix('.weight')}"
                held[f"{layer}.lora_A.weight"] = torch.randn(2, weight.shape[1]) / 10
                held[f"{layer}.lora_B.weight"] = torch.randn(weight.shape[0], 2) / 10

    folder = packing.edit(tmp_path / "lora", add_experts, FILE, target_modules=["q_proj", "w1", "w2", "w3", "gate"])
    check_merged(folder, peft.PeftModel.from_pretrained(packing.loaded(base), folder).merge_and_unload())
    packing.edit(folder, lambda held: [held.pop(name) for name in list(held) if ".7.w2" in name], FILE)
    with pytest.raises(UserError, match="only a part of"):
        open_weights(direct.source_of(folder))


def test_an_adapter_on_a_quantised_base_is_added_to_its_dequantised_values(tmp_path):
    import peft

    values = packing.by_bitsandbytes(tmp_path / "nf4", load_in_4bit=True, bnb_4bit_quant_type="nf4")
    trained(tmp_path / "lora", tmp_path / "nf4")
    plain = packing.loaded(tmp_path / "nf4/plain")
    plain.load_state_dict(values)
    model = check_merged(tmp_path / "lora", peft.PeftModel.from_pretrained(plain, tmp_path / "lora").merge_and_unload())
    summary, own = summarise(model.weights), load_file(tmp_path / "lora" / FILE).values()
    assert (summary.format, summary.adapter_size) == ("nf4 + LoRA", sum(tensor.nbytes for tensor in own))
    assert summary.bits_per_weight == summarise(open_weights(model.source.base)).bits_per_weight
    assert model.weights.blocks("model.layers.0.self_attn.q_proj.weight", 0) is None
    assert model.weights.blocks("model.layers.0.self_attn.k_proj.weight", 0).length == 64


@pytest.fixture(scope="module")
def lora(tmp_path_factory, llama):
    trained(folder := tmp_path_factory.mktemp("lora"), llama)
    return folder


def test_an_adapter_gives_its_base_and_other_scales(lora):
    weights, name = open_weights(direct.source_of(lora)), "model.layers.0.self_attn.q_proj.weight"
    own = load_file(lora / FILE)
    update = 3 * own[f"{Q}.lora_B.weight"] @ own[f"{Q}.lora_A.weight"]
    assert len(weights.updated) == 4 and name in weights.updated
    torch.testing.assert_close(weights.rescaled(2).read(name), weights.base.read(name) + 2 * update)
    torch.testing.assert_close(weights.read(name), weights.base.read(name) + update)


@pytest.mark.parametrize(
    ("settings", "change", "named"),
    [
        ({"peft_type": "IA3"}, None, "IA3"),
        ({"task_type": "SEQ_CLS"}, None, "SEQ_CLS"),
        ({"init_lora_weights": "pissa_niter_4"}, None, "pissa_niter_4"),
        ({"alora_invocation_tokens": [4]}, None, "alora_invocation_tokens"),
        ({"layer_replication": [[0, 2], [0, 2]]}, None, "layer_replication"),
        ({"an_option_to_come": True}, None, "an_option_to_come"),
        ({"r": 0}, None, "adapter_config.json is not valid"),
        ({"alpha_pattern": {"(": 2}}, None, "adapter_config.json is not valid"),
        ({"target_modules": 7}, None, "adapter_config.json is not valid"),
        ({"r": 4}, None, f"{FILE}.*rank 4"),
        ({"modules_to_save": ["lm_head"]}, None, f"{FILE}.*lacks lm_head.weight"),
        ({"use_dora": True}, None, f"{FILE}.*use_dora"),
        ({"target_modules": ["v_proj"]}, None, f"{FILE}.*q_proj, which its config does not target"),
        ({"exclude_modules": ["q_proj"]}, None, "q_proj, which its config does not target"),
        ({"layers_to_transform": 0, "layers_pattern": "layers"}, None, r"layers\.1.*does not target"),
        ({}, lambda held: held.clear(), f"{FILE}.*no tensors"),
        ({}, lambda held: held.pop(f"{Q}.lora_B.weight"), f"{FILE}.*lacks lora_B"),
        ({}, lambda held: held.update({f"{Q}.lora_B.weight": torch.zeros(0)}), f"{FILE}.*not matrices"),
        (
            {},
            lambda held: held.update({f"{Q}.lora_B.weight": torch.zeros(64, 2)}),
            rf"{FILE}.*\[64, 32\], not \[32, 32\]",
        ),
        ({}, lambda held: held.update({f"{Q}.lora_E": torch.zeros(2)}), f"{FILE}.*no place for .*lora_E"),
        ({}, lambda held: held.update({key.replace(".0.", ".9."): held.pop(key) for key in list(held)}), "no place"),
    ],
)
def test_other_adapters_are_refused_by_name(lora, tmp_path, settings, change, named):
    folder = packing.edit(shutil.copytree(lora, tmp_path / "lora"), change, FILE, **settings)
    with pytest.raises(UserError, match=named):
        open_weights(direct.source_of(folder))


@pytest.mark.parametrize("file", [FILE, "adapter_model.bin"])
def test_a_cut_adapter_is_named(llama, tmp_path, file):
    trained(tmp_path, llama, safe=file == FILE)
    (tmp_path / file).write_bytes((tmp_path / file).read_bytes()[:-100])
    with pytest.raises(UserError, match=f"{file} is truncated"):
        direct.source_of(tmp_path)
