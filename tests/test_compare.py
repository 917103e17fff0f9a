"""Plant one change in a copy of a checkpoint, and see just that one named."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

from innerproduct.diff.changes import classify
from innerproduct.diff.comparison import Request, compare_sources
from tests.support import tiny
from tests.support.direct import INPUTS, source_of

Q, UP, NORM = (f"model.layers.1.{name}" for name in ("self_attn.q_proj", "mlp.up_proj", "input_layernorm"))


def compare(reference, other, dtypes=("float32", "float32")):
    a, b = (source_of(folder, dtype=dtype) for folder, dtype in zip((reference, other), dtypes, strict=True))
    return compare_sources(a, b, Request(INPUTS["prompt"])).outcome().numbers


def planted(reference, change, name="planted", **config):
    folder = shutil.copytree(reference, Path(name).absolute())
    tensors = change(load_file(reference / "model.safetensors"))
    save_file({name: one.contiguous() for name, one in tensors.items()}, folder / "model.safetensors", {"format": "pt"})
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | config))
    return folder


def one_tensor(module, change):
    return lambda tensors: {**tensors, f"{module}.weight": change(tensors[f"{module}.weight"])}


def named(result, harmless=("identical",)):
    return {tensor["name"]: tensor["change"] for tensor in result["tensors"] if tensor["change"] not in harmless}


def interleave(weight):
    return weight.view(4, 4, 2, 32).transpose(1, 2).reshape(32, 32)


PLANTS = [
    (Q, lambda w: w.T, "transposed", ""),
    (Q, interleave, "permuted", "same rows in another order: the rotary interleaving of q or k, in 4 heads of 8"),
    (UP, lambda w: w.flip(0), "permuted", "same rows in another order"),
    (UP, lambda w: w.flip(1), "permuted", "same columns in another order"),
    (UP, lambda w: w * 1.5, "scaled", "by 1.5"),
    (NORM, lambda w: w + 1, "changed", ""),
    (UP, lambda w: w + 0.1 * torch.randn_like(w), "changed", ""),
]


@pytest.mark.parametrize(("module", "change", "kind", "detail"), PLANTS)
def test_a_planted_change(llama, module, change, kind, detail):
    result = compare(llama, planted(llama, one_tensor(module, change)))
    assert named(result) == {f"{module}.weight": kind}
    assert [tensor["detail"] for tensor in result["tensors"] if tensor["change"] == kind] == [detail]
    assert result["first_divergence"] == module and result["kl"] > 0
    assert [row["gap"] > 0 for row in result["block_gaps"]] == [False, True]


@pytest.mark.parametrize(("module", "change", "kind", "detail"), PLANTS)
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_planted_change_under_a_cast(llama, module, change, kind, detail, dtype):
    def convert(tensors):
        return {name: one.bfloat16() for name, one in one_tensor(module, change)(tensors).items()}

    result = compare(llama, planted(llama, convert), ("float32", dtype))
    assert named(result, ("cast",)) == {f"{module}.weight": kind} and result["first_divergence"] == module


def test_a_very_small_change_is_still_found(llama):
    def nudge(weight):
        return weight.index_put((torch.tensor(3), torch.tensor(5)), weight[3, 5] + 0.001)

    result = compare(llama, planted(llama, one_tensor(UP, nudge)))
    assert named(result) == {f"{UP}.weight": "changed"} and result["first_divergence"] == UP


@pytest.mark.parametrize("cast", [lambda w: w.bfloat16(), lambda w: w.half(), lambda w: w.bfloat16().float()])
def test_a_cast_is_not_a_change(llama, cast):
    result = compare(llama, planted(llama, lambda tensors: {name: cast(one) for name, one in tensors.items()}))
    assert set(named(result).values()) == {"cast"} and result["first_divergence"] is None


def test_no_alarm_on_a_copy_a_resharded_copy_or_lost_prefixes(llama, tmp_path):
    stripped = planted(llama, lambda all_: {name.removeprefix("model."): one for name, one in all_.items()}, "stripped")
    for other in (planted(llama, dict), tiny.save(tmp_path / "shards", max_shard_size="30KB"), stripped):
        result = compare(llama, other)
        assert len(result["tensors"]) == 21 and named(result) == {}
        assert (result["first_divergence"], result["kl"], result["config"], result["tokenizer"]) == (None, 0, [], [])


def test_missing_added_and_reshaped(llama):
    extra = planted(llama, lambda tensors: {**tensors, "extra": torch.ones(2)}, "extra")
    assert (named(compare(llama, extra)), named(compare(extra, llama))) == ({"extra": "added"}, {"extra": "missing"})

    def grow(tensors):
        return {name: torch.cat([one, one[:8]]) if len(one) == 512 else one for name, one in tensors.items()}

    result = compare(llama, planted(llama, grow, "grown", vocab_size=520))
    assert named(result) == dict.fromkeys(["lm_head.weight", "model.embed_tokens.weight"], "reshaped")
    assert result["first_divergence"] == "lm_head" and "the first 512 rows are kept" in result["tensors"][0]["detail"]
    assert classify(torch.eye(2, 3), torch.eye(3, 2)).change == "transposed"


def test_the_report_blames_the_right_thing(project, llama, tmp_path):
    gemma = tiny.save(tmp_path / "gemma", tiny.module("gemma2"), bos=True)
    folders = {
        "gemma": gemma,
        "uncapped": planted(gemma, dict, "uncapped", final_logit_softcapping=None),
        "no-bos": tiny.save(tmp_path / "no-bos", tiny.module("gemma2")),
        "llama": llama,
        "flipped": planted(llama, one_tensor(Q, lambda w: w.T)),
    }
    pairs = [["gemma", "uncapped"], ["gemma", "no-bos"], ["llama", "flipped"], ["gemma", "llama"]]
    models = [{"name": name, "path": str(folder)} for name, folder in folders.items()]
    outcome = project.configure(models=models, compare=pairs).run()
    loaded = [job.partition(":")[0] for job in outcome.jobs if ": " in job]
    assert loaded == sorted(loaded, key=list(folders).index)

    comparisons = project.numbers["comparisons"]
    assert [one["first_divergence"] for one in comparisons] == ["logits", None, Q, None]
    moves = [one["relative"] for one in comparisons[2]["moved"]]
    assert moves and moves == sorted(moves, reverse=True) and comparisons[3]["moved"]
    for sentence in (
        "so the cause is the config, which differs in final_logit_softcapping.",
        "agree exactly; its tokenizer turns the prompt into other ids",
        f"one tensor differs from llama, {Q}.weight (transposed), and the outputs first diverge at {Q}.",
        "compared by their numbers alone, because they are different architectures.",
    ):
        assert sentence in project.prose


def test_a_config_fault_is_found_under_a_cast_and_a_harmless_setting_is_not_blamed(llama):
    def cast(tensors):
        return {name: one.bfloat16() for name, one in tensors.items()}

    faulty = planted(llama, cast, "faulty", rope_parameters={"rope_type": "default", "rope_theta": 12000.0})
    harmless = planted(llama, cast, "harmless", use_cache=False)
    for dtypes in (("float32", "float32"), ("float32", "bfloat16")):
        assert compare(llama, faulty, dtypes)["first_divergence"] is not None
        assert compare(llama, harmless, dtypes)["first_divergence"] is None


def test_an_overflow_is_not_rounding(llama):
    large = planted(llama, one_tensor(UP, lambda w: w / w.abs().max() * 6e4))
    result = compare(large, large, ("float32", "float16"))
    assert (result["first_divergence"], result["one_not_finite"]) == (UP, True)


def test_old_masks_and_a_stored_copy_of_a_tied_head_are_no_change(tmp_path):
    def as_of_old(tensors):
        extra = {"transformer.h.0.attn.bias": torch.ones(4, 4), "lm_head.weight": tensors["transformer.wte.weight"]}
        return {**tensors, **{name: one.clone() for name, one in extra.items()}}

    gpt2 = tiny.save(tmp_path / "gpt2", tiny.module("gpt2"))
    result = compare(planted(gpt2, as_of_old), gpt2)
    assert named(result) == {"lm_head.weight": "missing"} and result["copies"] == ["lm_head.weight"]


def test_swapped_tensors_are_named(llama):
    up, gate = f"{UP}.weight", f"{UP}.weight".replace("up_", "gate_")
    result = compare(llama, planted(llama, lambda tensors: {**tensors, up: tensors[gate], gate: tensors[up]}))
    details = {tensor["name"]: tensor["detail"] for tensor in result["tensors"] if tensor["change"] == "changed"}
    assert details == {up: f"it holds the reference's {gate}", gate: f"it holds the reference's {up}"}
