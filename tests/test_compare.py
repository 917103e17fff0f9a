"""Plant a change in a copy of a checkpoint, and see it named: the verdict, the faults and the effect."""

import json
import math

import pytest
import torch
import transformers

import innerproduct
from tests.support import gguf_files, packing, tiny
from tests.support.plants import (
    DOWN,
    FAULTS,
    HARMLESS,
    NORM,
    OUT,
    QUERY,
    TABLE,
    UP,
    Bench,
    altered,
    changing,
    compare,
    four_bits,
    is_named,
    kinds,
    rounded,
)


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    return Bench(tmp_path_factory.mktemp("bench"))


@pytest.mark.parametrize(
    ("plant", "family", "cover", "confirmed", "words"),
    [
        ("A square matrix transposed", "llama", "4 bits", True, "block 2's o_proj is transposed"),
        ("An oblong matrix transposed", "mixtral", "Bare", True, "w2 in expert 1 of block 1 is transposed"),
        ("Rotary interleaving", "qwen2", "Fine-tuned", True, "the other rotary order"),
        ("Shards joined on the wrong axis", "gpt2", "8 bits", True, "2 shards that were joined along the wrong axis"),
        ("Rows slipped in a resize", "llama", "Bare", True, "slipped by +1, from number 200 on"),
        ("Two matrices swapped", "llama", "4 bits", True, "block 1's gate_proj and up_proj are swapped"),
        ("Head overwritten by tying", "gpt_neox", "Bare", True, "overwritten by the embedding table"),
        ("Every norm 1 too high", "mixtral", "bfloat16", True, "all 9 norms are 1 too high"),
        ("A block removed", "qwen2", "Fine-tuned", True, "block 1 was removed"),
        ("A bias or matrix not saved", "gpt2", "Bare", True, "it cannot be run as it is"),
        ("An empty tensor", "llama", "Bare", True, "is empty, as after a save under DeepSpeed"),
        ("Biases or a matrix zeroed", "qwen2", "8 bits", True, "are all zeros"),
        ("Fresh random values", "gpt2", "Fine-tuned", True, "unrelated to the reference's"),
        ("An overflow", "llama", "Bare", True, "so there is no KL"),
        ("Another rope theta", "llama", "Fine-tuned", True, "rope_theta is 50 (the reference's is 10000)"),
        ("Merges cut short", "llama", "Bare", None, "the tokenizer gives other ids"),
        ("A lost BOS", "llama", "Fine-tuned", None, "no longer puts a BOS token"),
        ("Another stop token", "llama", "8 bits", None, "not at '</s>'"),
    ],
)
def test_a_fault_is_named(bench, plant, family, cover, confirmed, words):
    [places], found = bench.compare(family, [plant], cover)
    assert found.verdict == "faulty" and is_named(found, FAULTS[plant][0], places), found.sentence
    assert {fault.confirmed for fault in found.faults} == {confirmed} and words in found.sentence


@pytest.mark.parametrize(
    ("plant", "family", "cover", "verdict", "words"),
    [
        ("A tied head stored", "gpt2", "Bare", "identical", "KL is 0 over"),
        ("Heads reordered", "qwen2", "Bare", "rounding", "reordered in ways that cancel"),
        ("Every block's neurons reordered", "mixtral", "4 bits", "quantised", "reordered in ways that cancel"),
        ("A norm folded in", "gpt2", "bfloat16", "rounding", "rescaled in ways that cancel"),
        ("Tokens added", "llama", "Bare", "changed", "1 new token; the table has 8 rows more"),
        ("A LoRA merged", "llama", "Bare", "changed", "(q_proj) moved, typically by 10%, at a rank of about 2"),
        ("A LoRA merged", "llama", "4 bits", "changed", "no fault found"),
        ("1% of noise", "llama", "Bare", "changed", "all 30 matrices moved, typically by"),
        ("Weight decay", "gpt2", "Bare", "changed", "no fault found"),
    ],
)
def test_a_harmless_change_raises_no_alarm(bench, plant, family, cover, verdict, words):
    found = bench.compare(family, [plant], cover)[1]
    assert (found.verdict, found.faults) == (verdict, []) and words in found.sentence


def test_several_faults_beside_a_rewrite_and_what_is_left_once_they_are_undone(bench):
    plants = ["Every block's neurons reordered", "A square matrix transposed", "Another activation"]
    found = bench.compare("llama", plants, "8 bits")[1]
    assert kinds(found) == [("transposed", True), ("config", True)]
    assert [fault.where for fault in found.faults] == [["model.layers.2.self_attn.o_proj.weight"], ["hidden_act"]]
    assert found.numbers["mended_kl"] < found.effect.kl_mean / 100


def test_half_a_rewrite_is_a_fault(llama):
    found = compare(llama, altered(llama, *(changing(part, 1, lambda w: w.flip(0)) for part in (UP, "gate_proj"))))
    assert kinds(found) == [("reordered", True)] and len(found.faults[0].where) == 2


def test_factors_that_do_not_cancel_are_a_fault_under_rounding(llama):
    found = compare(llama, altered(llama, changing("[qk]_proj", 1, lambda w: 1.2 * w), four_bits))
    assert [fault.kind for fault in found.faults] == ["scaled"] and len(found.faults[0].where) == 2


def test_a_fused_matrix_cut_in_the_wrong_places(tmp_path):
    def cut_as_kvq(checkpoint):
        for ending in ("weight", "bias"):
            q, k, v = names = [checkpoint.names(f"{part}_proj.{ending}", 1)[0] for part in "qkv"]
            fused = torch.cat([checkpoint.tensors[name] for name in (k, v, q)])
            checkpoint.tensors |= dict(zip(names, fused.split([32, 16, 16]), strict=True))

    qwen = tiny.save(tmp_path / "qwen", tiny.module("qwen2"))
    found = compare(qwen, altered(qwen, cut_as_kvq, four_bits))
    assert kinds(found) == [("reordered", True)] and len(found.faults[0].where) == 6


def with_the_next_groups_scale(weight):
    groups = weight.reshape(-1, 16)
    scales = groups.abs().amax(1, keepdim=True) / 7
    return ((groups / scales).round() * scales.roll(1, 0)).view(weight.shape)


@pytest.mark.parametrize(
    ("how", "kind"),
    [
        (with_the_next_groups_scale, "scaled"),
        (lambda w: w * torch.tensor([100.0] + [1.0] * 31)[:, None], "scaled"),
        (lambda w: w * (torch.arange(w.numel()) < 800).view(w.shape), "zeroed"),
        (lambda w: w.bfloat16().view(torch.float16).float(), "replaced"),
    ],
)
def test_wrong_scales_a_tail_of_zeros_and_misread_bits(llama, how, kind):
    assert [fault.kind for fault in compare(llama, altered(llama, changing(DOWN, 1, how))).faults] == [kind]


def test_slight_training_and_pruning_are_not_quantising(llama):
    fresh = altered(llama, changing(NORM, None, torch.ones_like))
    norms = changing(NORM, None, lambda w: w + 0.01 * torch.randn_like(w))
    slightly = changing("_proj", None, lambda w: w + 0.003 * w.std() * torch.randn_like(w))
    pruned = changing(DOWN, None, lambda w: (w * (w.abs() > w.std() / 3)).half())
    for changes in ([norms], [norms, four_bits], [slightly, four_bits], [pruned]):
        assert compare(fresh, altered(fresh, *changes)).verdict == "changed"


def test_stacked_biases_that_were_trained_from_zero_are_no_fault(tmp_path):
    trained = tiny.save(tmp_path / "trained", tiny.module("gpt_oss"))
    found = compare(altered(trained, changing("proj_bias", None, torch.zeros_like)), trained)
    assert (found.verdict, found.faults) == ("changed", [])


def test_a_faint_setting_is_a_fault_under_rounding_and_is_spelt_as_its_file_does(tmp_path):
    def as_of_old(checkpoint):
        del checkpoint.config["rope_parameters"]

    old = altered(tiny.save(tmp_path / "neox", tiny.module("gpt_neox")), as_of_old, rotary_emb_base=10000, rotary_pct=1)
    rounding = changing("dense.*weight", None, lambda w: rounded(w, 4, 8))
    found = compare(old, altered(old, rounding, rotary_emb_base=10001, layer_norm_eps=1e-6))
    assert {name for fault in found.faults for name in fault.where} == {"rotary_emb_base", "layer_norm_eps"}
    assert kinds(found) == [("config", None)] * 2


def test_what_transformers_makes_of_a_tokenizer_is_no_fault(tmp_path, llama):
    """It adds an end token to Qwen's, and rebuilds GPT-2's for a Llama but not for a Mistral."""
    model = gguf_files.module("qwen2")
    found = compare(tiny.save(tmp_path / "qwen", model), gguf_files.save(tmp_path / "qwen.gguf", model))
    assert found.verdict == "identical"

    def as_smollm2(checkpoint):
        tokenizer, digits = checkpoint.files["tokenizer.json"], {"type": "Digits", "individual_digits": True}
        tokenizer["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": [digits, tokenizer["pre_tokenizer"]]}
        tokenizer["model"]["vocab"]["Ġ1"] = len(tokenizer["model"]["vocab"])
        tokenizer["model"]["merges"].append(["Ġ", "1"])
        checkpoint.files["tokenizer_config.json"] |= {"tokenizer_class": "GPT2Tokenizer", "unk_token": "</s>"}

    reference = altered(llama, as_smollm2)
    assert compare(reference, altered(reference, model_type="mistral", sliding_window=None)).verdict == "identical"


def test_no_disagreement_is_shown_within_a_character(llama):
    found = compare(llama, altered(llama, changing(OUT, 1, torch.t)), text="医師 a " * 60).numbers["disagreements"]
    assert found and not any("\\x" in row["after"] + row["next"] for row in found)


def test_another_pre_tokenizer_and_tokens_without_a_row(llama):
    def change(checkpoint):
        tokenizer = checkpoint.files["tokenizer.json"]
        tokenizer["pre_tokenizer"]["add_prefix_space"] = True
        first, start = tokenizer["added_tokens"][0], len(tokenizer["model"]["vocab"])
        tokenizer["added_tokens"] += [first | {"id": id_, "content": f"<{id_}>"} for id_ in range(start, 513)]

    found = compare(llama, altered(llama, change))
    assert [fault.where for fault in found.faults] == [["pre_tokenizer"], ["added_tokens"]]
    assert found.effect.kl_mean == 0 and "KL does not show a tokenizer's fault" in found.sentence


def test_packed_weights_are_quantised_and_faulty_without_a_scale(tmp_path):
    original, packed = tiny.save(tmp_path / "plain", tiny.module(**packing.SIZES)), tmp_path / "packed"
    packing.by_compressed_tensors(packed, {"W8A8": ["Linear"]})
    found = compare(original, packed)
    assert found.verdict == "quantised" and "also quantises the activations, and that was not run" in found.sentence
    settings = json.loads((packed / "config.json").read_text())["quantization_config"]
    for ignored in ([], ["lm_head", "model.layers.0.mlp.up_proj"]):
        assert kinds(compare(original, altered(packed, quantization_config=settings | {"ignore": ignored}))) == [
            ("config", None)
        ]
    packing.edit(packed, lambda tensors: tensors.pop("model.layers.0.mlp.up_proj.weight_scale"))
    assert kinds(compare(original, packed)) == [("missing", None)]


def test_each_fault_is_confirmed_apart_and_the_rest_is_not_explained(llama):
    noise = changing(UP, None, lambda w: w + 0.2 * w.std() * torch.randn_like(w))
    spare_rows = changing("embed_tokens", None, lambda w: torch.cat([w[:-1], w[-1:] * torch.nan]))
    found = compare(llama, altered(llama, changing(OUT, 1, torch.t), spare_rows, noise, four_bits))
    # No token has the last row, so the text cannot tell.
    assert kinds(found) == [("not-finite", None), ("transposed", True)]
    assert "changes beyond rounding that are of no known fault" in found.sentence and "costs" not in found.sentence


def test_undoing_a_fault_that_hides_another_change_takes_the_outputs_further(llama):
    """The norm's factor is mild enough for training, and undoes most of the output layer's."""
    head = changing("lm_head", None, lambda w: 1.2 * w)
    norm = changing(r"model\.norm", None, lambda w: w / 1.2 * (1 + 0.03 * torch.randn_like(w)))
    trained = changing(DOWN, None, lambda w: w + 0.01 * w.std() * torch.randn_like(w))
    assert kinds(compare(llama, altered(llama, head, norm, trained))) == [("scaled", False)]


def test_biases_that_the_config_does_without_are_one_confirmed_fault(tmp_path):
    biased = tiny.save(tmp_path / "biased", tiny.module(attention_bias=True))

    def drop(checkpoint):
        checkpoint.tensors = {name: tensor for name, tensor in checkpoint.tensors.items() if "bias" not in name}

    found = compare(biased, altered(biased, drop, attention_bias=False))
    assert kinds(found) == [("missing", True)] and found.numbers["mended_kl"] == 0


@pytest.mark.parametrize(("order", "verdict"), [([0, 0, 1, 1], "rounding"), ([0, 1, 0, 1], "faulty")])
def test_key_and_value_heads_widened(llama, order, verdict):
    widen = changing("[kv]_proj", None, lambda w: w.unflatten(0, (2, 8))[order].flatten(0, 1))
    found = compare(llama, altered(llama, widen, num_key_value_heads=4))
    assert (found.verdict, kinds(found)) == (verdict, [("reordered", True)] * (verdict == "faulty"))


def test_tensors_that_no_model_loads_count_too(llama):
    def with_extra(checkpoint):
        checkpoint.tensors["model.layers.2.eh_proj.weight"] = torch.randn(32, 64)

    reference = altered(llama, with_extra, num_nextn_predict_layers=1)
    found = compare(reference, altered(llama, num_nextn_predict_layers=1))
    assert [(fault.kind, fault.where, fault.confirmed) for fault in found.faults] == [
        ("missing", ["model.layers.2.eh_proj.weight"], None)
    ]
    assert kinds(compare(reference, altered(reference, changing("eh_proj", None, torch.zeros_like)))) == [
        ("zeroed", None)
    ]
    assert compare(llama, altered(llama, with_extra)).verdict == "changed"


def test_every_set_of_weights_in_a_folder_is_compared(tmp_path):
    module = gguf_files.module("llama")
    original, both = (tiny.save(tmp_path / name, module) for name in ("original", "both"))
    gguf_files.save(both / "q8.gguf", module, kind="Q8_0", change=lambda held: held["blk.1.ffn_up.weight"].__imul__(2))
    found = compare(original, both)
    assert (
        kinds(found) == [("scaled", True)]
        and "That is of q8.gguf; beside it, model.safetensors is identical" in found.sentence
    )
    assert found.numbers["examined"]["b"] == {"read": ["model.safetensors", "q8.gguf"], "not_read": []}
    assert compare(both, original).numbers["examined"]["a"] == {"read": ["model.safetensors"], "not_read": ["q8.gguf"]}
    (both / "q8.gguf").write_bytes(b"GGUF")
    assert compare(original, both).verdict == "changed"


def test_plain_training_is_no_rewrite(bench):
    for family in ("llama", "gpt2"):
        found = compare(bench.original(family), bench.original(family, tuned=True))
        assert found.verdict == "changed" and "cancel" not in found.sentence


def test_the_effect_is_what_plain_transformers_gives(tmp_path, monkeypatch):
    monkeypatch.setattr("innerproduct.diff.kl.SCORES_AT_ONCE", 2**10)  # as for a real vocabulary
    gemma = tiny.save(tmp_path / "gemma", tiny.module("gemma2"), bos=True)
    other = altered(gemma, four_bits)
    ids = tiny.tokenizer()(2 * tiny.TEXT)["input_ids"]
    windows = [torch.tensor([[0, *ids[at : at + 63]]]) for at in range(0, len(ids), 63)]
    models = (transformers.AutoModelForCausalLM.from_pretrained(folder) for folder in (gemma, other))
    with torch.no_grad():
        a, b = (torch.cat([model(window).logits[0, :-1] for window in windows]).log_softmax(1) for model in models)
    kl = (a.exp() * (a - b)).sum(1)
    expected = [
        len(ids),
        kl.mean(),
        kl.std() / math.sqrt(len(ids)),
        kl.max(),
        (a.argmax(1) == b.argmax(1)).mean(dtype=float),
    ]
    expected += [(-logs[range(len(ids)), ids]).mean().exp() for logs in (a, b)]
    found = compare(gemma, other, text=2 * tiny.TEXT, costs=True)
    assert list(found.effect.values()) == pytest.approx([float(value) for value in expected], rel=1e-3)
    assert found.verdict == "quantised" and found.numbers["disagreements"][0]["kl"] == found.effect.kl_max
    assert sorted(row["block"] for row in found.numbers["costs"]["blocks"]) == [0, 1]


def test_another_model_type_counts_only_by_its_arithmetic(llama):
    def as_mistral(window):
        return compare(llama, altered(llama, model_type="mistral", sliding_window=window), text=tiny.TEXT[:60])

    assert as_mistral(4096).verdict == "identical"
    for window in (4, 60):  # the text is too short to meet the second
        assert [(fault.kind, fault.where) for fault in as_mistral(window).faults] == [("config", ["sliding_window"])]


def test_a_family_that_only_ignores_a_setting_is_no_second_fault(llama):
    found = compare(altered(llama, model_type="mistral", sliding_window=4), llama)
    assert [(fault.where, fault.confirmed) for fault in found.faults] == [(["sliding_window"], True)]


def test_fused_matrices_of_another_family_are_the_same_weights(llama):
    def fuse(checkpoint):
        for first in checkpoint.names("q_proj|gate_proj"):
            old, parts, new = ("q", "qkv", "qkv") if "q_proj" in first else ("gate", ("gate", "up"), "gate_up")
            fused = torch.cat([checkpoint.tensors.pop(first.replace(f"{old}_proj", f"{part}_proj")) for part in parts])
            checkpoint.tensors[first.replace(f"{old}_proj", f"{new}_proj")] = fused

    assert compare(llama, altered(llama, fuse, model_type="phi3")).verdict == "identical"


def test_experts_sorted_as_text_with_and_without_their_router(tmp_path):
    moe = tiny.save(tmp_path / "moe", tiny.module("mixtral", num_local_experts=11, num_hidden_layers=1))
    order = sorted(range(11), key=str)

    def sort(checkpoint):
        old = dict(checkpoint.tensors)
        for name in checkpoint.names(r"experts\."):
            head, number, tail = name.rsplit(".", 3)[0], int(name.split(".")[-3]), name.split(".", 6)[-1]
            checkpoint.tensors[name] = old[f"{head}.{order[number]}.{tail}"]

    found = compare(moe, altered(moe, sort))
    assert kinds(found) == [("swapped", True)] and "the experts in block 0 were sorted as text" in found.sentence
    assert compare(moe, altered(moe, sort, changing(r"gate\.weight", None, lambda w: w[order]))).verdict == "rounding"
    stacked = tiny.module("mixtral", num_local_experts=11, num_hidden_layers=1)
    stacked.model.layers[0].mlp.experts.down_proj.data[3] *= 2
    found = compare(moe, tiny.save(tmp_path / "stacked", stacked, save_original_format=False))
    assert [fault.where for fault in found.faults] == [["model.layers.0.block_sparse_moe.experts.3.w2.weight"]]


def test_a_gguf_file_and_a_fault_under_its_rounding(tmp_path):
    module = gguf_files.module("llama")
    original = tiny.save(tmp_path / "original", module)
    gguf_files.save(tmp_path / "right.gguf", module, kind="Q4_0")
    out = module.model.layers[1].self_attn.o_proj.weight
    out.data = out.data.T.contiguous()
    gguf_files.save(tmp_path / "wrong.gguf", module, kind="Q4_0")
    right, wrong = (compare(original, tmp_path / name) for name in ("right.gguf", "wrong.gguf"))
    assert right.verdict == "quantised" and kinds(wrong) == [("transposed", True)]
    assert wrong.numbers["mended_kl"] == pytest.approx(right.effect.kl_mean, rel=0.5)


def test_an_adapter_against_its_merge_shows_a_wrong_scale(llama, tmp_path):
    import peft

    config = peft.LoraConfig(r=4, lora_alpha=4, target_modules=["q_proj", "v_proj"], init_lora_weights=False)
    model = peft.get_peft_model(transformers.AutoModelForCausalLM.from_pretrained(llama), config)
    model.save_pretrained(tmp_path / "adapter")
    for layer in model.modules():
        getattr(layer, "scaling", None) and isinstance(layer.scaling, dict) and layer.scaling.update(default=2.0)
    found = compare(tmp_path / "adapter", tiny.save(tmp_path / "merged", model.merge_and_unload().bfloat16()))
    assert kinds(found) == [("scaled", True)] and "the adapter's update at 2 times its size" in found.sentence
    assert compare(llama, tmp_path / "adapter").verdict == "changed"


def test_a_chat_template_is_shown_on_a_chat_and_counts_only_beside_the_same_weights(llama):
    def template(end):
        text = "{% for m in messages %}{{ m.role }}: {{ m.content }}" + end + "\n{% endfor %}"
        return lambda checkpoint: checkpoint.files["tokenizer_config.json"].update(chat_template=text)

    reference = altered(llama, template("</s>"))
    found = compare(reference, altered(llama, template("")))
    assert [fault.where for fault in found.faults] == [["chat_template"]]
    assert found.numbers["chat"]["lines"][0] == {"in": "a", "text": "user: What is 2 + 2?</s>\n"}
    trained = HARMLESS["1% of noise"][1]
    assert compare(reference, altered(llama, template(""), trained)).verdict == "changed"
    assert "the chat template is lost" in compare(reference, altered(llama, trained)).sentence


def test_what_cannot_be_checked_is_no_pass(llama, tmp_path):
    wider, reseeded = tiny.module(hidden_size=64), tiny.module(seed=1)
    for index, module in enumerate((wider, reseeded)):
        found = compare(llama, tiny.save(tmp_path / f"other{index}", module))
        assert (found.verdict, found.faults) == ("changed", []) and "not checked" in found.sentence
        assert found.effect.kl_mean > 0.1
    broken = altered(llama, changing(NORM, 0, lambda w: w * torch.nan))
    assert "the reference's own outputs are not finite" in compare(broken, llama).sentence


def test_an_overflow_is_not_rounding(llama):
    large = altered(llama, changing(UP, 1, lambda w: w / w.abs().max() * 6e4))
    found = compare(large, large, ("float32", "float16"))
    assert [(fault.kind, fault.where) for fault in found.faults] == [
        ("not-finite", ["model.layers.1.mlp.up_proj.weight"])
    ]
    assert (found.numbers["first_divergence"], found.numbers["one_not_finite"]) == ("model.layers.1.mlp.up_proj", True)


def test_each_tensor_and_the_first_divergence_under_a_cast(llama):
    changes = [changing(QUERY, 1, torch.t), changing(UP, 1, lambda w: 1.5 * w), changing(DOWN, 1, lambda w: w.flip(1))]
    found = compare(llama, altered(llama, *changes, changing("", None, torch.Tensor.bfloat16))).numbers
    named = {row["part"]: (row["change"], row["detail"]) for row in found["tensors"] if row["change"] != "cast"}
    assert named == {
        "self_attn.q_proj": ("transposed", ""),
        "mlp.up_proj": ("scaled", named["mlp.up_proj"][1]),
        "mlp.down_proj": ("permuted", "same columns in another order"),
    }
    assert found["first_divergence"] == "model.layers.1.self_attn.q_proj"


def test_one_value_is_a_change_and_old_masks_and_a_stored_tied_head_are_none(tmp_path):
    def as_of_old(checkpoint):
        checkpoint.tensors |= {
            "transformer.h.0.attn.bias": torch.ones(4, 4),
            "lm_head.weight": checkpoint.tensors[checkpoint.names(TABLE)[0]],
        }

    gpt2 = tiny.save(tmp_path / "gpt2", tiny.module("gpt2"))
    found = compare(altered(gpt2, as_of_old), gpt2)
    assert (found.verdict, found.numbers["copies"]) == ("identical", ["lm_head.weight"])
    nudged = altered(gpt2, changing(UP + "weight", 1, lambda w: w + 0.001 * (w == w.max())))
    assert compare(gpt2, nudged).verdict == "changed"


@pytest.mark.real
def test_a_real_fine_tune_raises_no_alarm(tmp_path):
    (tmp_path / "text.txt").write_text(tiny.TEXT)
    found = innerproduct.compare(
        "HuggingFaceTB/SmolLM2-135M@93efa2f097d58c2a74874c7e644dbc9b0cee75a2",
        "HuggingFaceTB/SmolLM2-135M-Instruct@12fd25f77366fa6b3b4b768ec3050bf629380bac",
        text="text.txt",
    )
    assert (found.verdict, found.faults) == ("changed", []) and "all 211 matrices moved" in found.sentence
    assert found.numbers["kl"] == pytest.approx(0.8866, abs=2e-3)
