"""A model that does not fit is read block by block, to the same numbers."""

import shutil
import weakref

import pytest
import torch

from innerproduct.base.errors import UserError
from innerproduct.pipeline.tasks import run_step
from innerproduct.probe import offload
from innerproduct.probe.loading import load
from innerproduct.probe.up_projection import catch_widening
from innerproduct.sources import fit
from tests.support import gguf_files, tiny
from tests.support.direct import INPUTS, STEPS, source_of
from tests.support.folders import edit_weights, refusal, save_adapter

TIGHT = fit.LIBRARIES + 10**6
PROMPT = [3, 4, 5]


def every_step(model):
    steps = [step for step in STEPS.values() if step.needs_weights and "architecture" not in step.parameters]
    return {
        step.name: run_step(step.name, {"model": model, **{key: INPUTS[key] for key in step.inputs if key in INPUTS}})
        for step in steps
    }


@pytest.fixture
def pair(llama):
    return load(source_of(llama)), load(source_of(llama), memory=TIGHT)


@pytest.mark.parametrize("kind", ["gpt2", "gpt_oss", "jamba", "gguf", "adapter"])
def test_every_step_gives_the_same_bits(kind, llama, tmp_path):
    if kind == "gguf":
        source = source_of(gguf_files.save(tmp_path / "m.gguf", gguf_files.module("llama"), kind="Q8_0"))
    elif kind == "adapter":
        save_adapter(tmp_path / "lora", str(llama))
        source = source_of(tmp_path / "lora", dtype="bfloat16")
    else:
        source = source_of(tiny.save(tmp_path / kind, tiny.module(kind)))
    whole, streamed = load(source), load(source, memory=fit.LIBRARIES + source.loaded_bytes)
    assert streamed.streamed and not whole.streamed
    assert every_step(streamed) == every_step(whole)


def test_a_block_holds_its_weights_only_while_it_runs(pair, monkeypatch, capsys):
    held, blocks = [], pair[1].module.model.layers
    blocks[0].mlp.register_forward_pre_hook(lambda mlp, _: held.append(weakref.ref(mlp.up_proj.weight)))
    blocks[1].mlp.register_forward_pre_hook(lambda *_: held.append(held[0]()))
    monkeypatch.setattr(offload, "PROGRESS_SECONDS", 0)
    pair[1].scores(PROMPT)
    assert held[1] is None and "m: pass 1, reading block 2 of 2" in capsys.readouterr().err


@pytest.mark.parametrize(
    "read",
    [
        lambda w: w.norm(),
        lambda w: w.T[3:7, ::2].double(),
        lambda w: w.data.float().reshape(-1)[-5:],
        lambda w: torch.stack([row.sum() for row in w]),
        lambda w: w @ w.T,
        lambda w: w.view(torch.int16)[1],
        lambda w: w.detach().cpu().numpy(),
        lambda w: w[1, 2].item(),
    ],
)
def test_a_weight_that_is_read_outside_a_pass_has_its_values(pair, read):
    whole, streamed = (read(model.module.model.layers[1].mlp.up_proj.weight) for model in pair)
    assert torch.as_tensor(streamed).tolist() == torch.as_tensor(whole).tolist()


@pytest.mark.parametrize(
    "change",
    [
        lambda w: w.zero_(),
        lambda w: w.data[3].mul_(5),
        lambda w: w.__setitem__((slice(None), 2), 1.0),
        lambda w: w.copy_(w.T.clone()),
        lambda w: torch.neg(w, out=w),
        lambda w: setattr(w, "data", w.data.T.contiguous()),
    ],
)
def test_a_weight_that_is_changed_outside_a_pass_stays_changed_until_it_is_put_back(pair, change):
    before, weights = pair[0].scores(PROMPT), [model.module.model.layers[1].self_attn.o_proj.weight for model in pair]
    stored = weights[1].clone()
    for weight in weights:
        change(weight)
    assert torch.equal(pair[1].scores(PROMPT), pair[0].scores(PROMPT)) and not torch.equal(
        pair[1].scores(PROMPT), before
    )
    weights[1].copy_(stored)
    assert torch.equal(pair[1].scores(PROMPT), before) and weights[1].cell.changed is None


def test_a_weight_that_was_caught_in_a_pass_is_still_the_models_own(pair):
    before = pair[0].scores(PROMPT)
    caught = [catch_widening(model, PROMPT).weight.neg_() for model in pair]
    assert torch.equal(pair[1].scores(PROMPT), pair[0].scores(PROMPT))
    assert not torch.equal(pair[1].scores(PROMPT), before)
    caught[1].neg_()
    assert torch.equal(pair[1].scores(PROMPT), before)


def test_many_prompts_share_one_reading_and_keep_their_bits(pair, monkeypatch):
    prompts, read, weights = [PROMPT, [7], [9, 8, 7, 6, 5]], [], pair[1].weights
    monkeypatch.setattr(weights, "read", lambda name, plain=weights.read: read.append(name) or plain(name))
    for vector, prompt in zip(pair[1].last_vectors(prompts), prompts, strict=True):
        assert torch.equal(vector, pair[0].read_out(prompt).h)
    assert sorted(read) == sorted(name for name in weights.tensors if ".layers." in name)
    with pytest.raises(IndexError):
        pair[1].last_vectors([PROMPT, [10**6]])


def test_a_reader_can_generate(pair):
    whole, streamed = (model.module.generate(torch.tensor([PROMPT]), max_new_tokens=4) for model in pair)
    with torch.inference_mode():
        assert torch.equal(pair[1].scores(PROMPT), pair[0].scores(PROMPT))
    assert torch.equal(whole, streamed)


def test_a_file_that_is_replaced_between_passes_is_not_mixed_in(llama, tmp_path):
    model = load(source_of(shutil.copytree(llama, tmp_path / "m")), memory=TIGHT)
    edit_weights(tmp_path / "m", lambda tensors: tensors["model.layers.1.mlp.up_proj.weight"].zero_())
    for use in (lambda: model.scores(PROMPT), model.module.model.layers[1].mlp.up_proj.weight.sum):
        with pytest.raises(UserError, match="changed while it was in use"):
            use()


def test_as_many_blocks_stay_as_fit():
    def staying(room):
        return fit.blocks_that_stay(10**9, [10**8] * 10, room, "float32")

    assert [staying(10**9 + fit.WORKING + blocks * 10**8) for blocks in (0, 6, 9, 10)] == [0, 1, 4, 10]
    assert staying(11 * 10**8) == 0
    # What a comparison already holds sends blocks to the disk, and is never a reason to refuse.
    kept = [fit.blocks_that_stay(10**9, [10**8] * 10, 2 * 10**9 + fit.WORKING, "float32", n) for n in (10**8, 10**10)]
    assert kept == [4, 0]
    with pytest.raises(UserError, match=r"at least 1\.45 GB"):
        staying(11 * 10**8 - 1)


def test_a_block_that_cannot_fit_is_refused_before_the_files_are_hashed(llama, monkeypatch):
    monkeypatch.setattr(fit, "free_memory", lambda: 1000)
    monkeypatch.setattr("innerproduct.base.hashes.file_sha256", None)
    assert "dtype: bfloat16" in refusal(llama) and "weights: false" in refusal(llama)


@pytest.mark.parametrize(
    ("groups", "folder", "limit", "use", "cached"),
    [
        ("0::/job/step\n", "job", "memory.max", "memory.current", "inactive_file"),
        ("0::/\n", "", "memory.max", "memory.current", "active_file"),
        (
            "5:cpu:/x\n4:memory:/docker/a\n",
            "memory",
            "memory.limit_in_bytes",
            "memory.usage_in_bytes",
            "total_active_file",
        ),
    ],
)
def test_a_containers_limit_counts_less_what_it_uses(tmp_path, monkeypatch, groups, folder, limit, use, cached):
    (tmp_path / folder).mkdir(exist_ok=True)
    for name, text in {limit: "9000\n", use: "5000\n", "memory.stat": f"anon 4700\n{cached} 300\n"}.items():
        (tmp_path / folder / name).write_text(text)
    (tmp_path / "own").write_text(groups)
    monkeypatch.setattr(fit, "CGROUP", tmp_path)
    monkeypatch.setattr(fit, "OWN_GROUPS", tmp_path / "own")
    assert fit.free_memory() == 4300
    (tmp_path / folder / limit).write_text("max\n")
    assert fit.free_memory() > 10**6
