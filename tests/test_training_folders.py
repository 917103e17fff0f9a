"""Folders as training and conversion leave them."""

import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from innerproduct.base.errors import UserError
from innerproduct.config.entries import read_entries
from innerproduct.formats.gguf.header import Gguf
from innerproduct.formats.parameter_names import as_parameters
from innerproduct.formats.registry import open_weights
from innerproduct.pipeline.series import resolve_models
from innerproduct.sources.examine import other_weights
from innerproduct.sources.resolve import Resolver
from tests.support import gguf_files, tiny
from tests.support.direct import measure, source_of
from tests.support.folders import edit_config, edit_weights, refusal, save_adapter


@pytest.fixture
def folder(llama, tmp_path):
    return shutil.copytree(llama, tmp_path / "out")


def resolve(*typed):
    return Resolver({}).resolve(read_entries(list(typed)))


def score(source):
    return measure("dot", source)["score"]


def test_checkpoint_folders_are_revisions_in_numeric_order(llama):
    for number, seed in ((1000, 0), (90, 1), (200, 2)):
        tiny.module(seed=seed).save_pretrained(f"run/checkpoint-{number}")
    tiny.tokenizer().save_pretrained("run")
    Path("run/training_args.bin").touch()
    sources = resolve({"name": "run", "path": "run"})
    assert [(one.name, one.series, one.revision) for one in sources] == [
        (f"run@checkpoint-{number}", "run", f"checkpoint-{number}") for number in (90, 200, 1000)
    ]
    assert score(sources[0]) != score(sources[2]) == score(source_of(llama))
    assert "the folder above" in measure("checkpoint", sources[0])["notes"][0]
    assert str(Path("run/tokenizer.json").absolute()) in sources[0].stamps
    assert resolve({"name": "run", "path": "run", "revisions": ["checkpoint-200"]}) == sources[1:2]
    assert resolve({"name": "one", "path": "run", "subfolder": "checkpoint-90/"})[0].identity == sources[0].identity
    tiny.save("run")
    assert [one.name for one in resolve({"name": "run", "path": "run"})] == ["run"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("", "_orig_mod."),
        ("", "module."),
        ("", "base_model.model."),
        ("", "module._orig_mod."),
        (".0.", ".0._orig_mod."),
    ],
)
def test_names_that_a_wrapper_left(folder, llama, old, new):
    edit_weights(folder, lambda held: held.update({name.replace(old, new, 1): held.pop(name) for name in list(held)}))
    assert measure("rank", source_of(folder)) == measure("rank", source_of(llama))
    assert measure("checkpoint", source_of(folder))["unused_tensors"] == []


def test_experts_stored_one_by_one_or_stacked_are_the_same_parameters(tmp_path):
    model = tiny.module("mixtral")
    folders = tiny.save(tmp_path / "apart", model), tiny.save(tmp_path / "stacked", model, save_original_format=False)
    apart, stacked = (as_parameters(open_weights(source), source) for source in map(source_of, folders))
    assert apart.tensors == stacked.tensors and apart.tensors.keys() == model.state_dict().keys()
    for name, values in model.state_dict().items():
        assert torch.equal(apart.read(name), values) and torch.equal(stacked.read(name), values)
    assert [len(one.origins("model.layers.0.mlp.experts.gate_up_proj")) for one in (apart, stacked)] == [16, 1]


def test_a_stale_index_beside_whole_shards(tmp_path):
    old, new = (tiny.save(tmp_path / size, max_shard_size=size) for size in ("40KB", "90KB"))
    shutil.copy(old / "model.safetensors.index.json", new)
    assert "model.safetensors.index.json is stale" in refusal(new)
    (new / "model.safetensors.index.json").unlink()
    assert "but no index of them" in refusal(new)


def test_the_empty_tensors_that_deepspeed_leaves(folder):
    edit_weights(folder, lambda held: held.update({name: torch.empty(0) for name in held if "proj" in name}))
    assert "with the shape [0]. DeepSpeed" in refusal(folder)


def test_a_tokenizer_larger_than_the_table(folder):
    tokenizer = tiny.tokenizer()
    tokenizer.add_tokens([f"<{row}>" for row in range(len(tokenizer), 514)])
    tokenizer.save_pretrained(folder)
    [note] = measure("checkpoint", source_of(folder))["notes"]
    assert "512 rows: there is no row for '<512>', '<513>'" in note


@pytest.mark.parametrize("zipped", [True, False])
def test_safetensors_beside_a_bin_file(folder, llama, zipped):
    state = load_file(folder / "model.safetensors")
    torch.save(state, folder / "pytorch_model.bin", _use_new_zipfile_serialization=zipped)
    [which] = measure("checkpoint", source_of(folder))["notes"]
    assert which == "The weights were read from model.safetensors, and not from pytorch_model.bin beside it."
    torch.save(state | {"model.norm.weight": torch.ones(32)}, folder / "pytorch_model.bin")
    assert "differ, in model.norm.weight." in measure("checkpoint", source_of(folder))["notes"][1]
    assert score(source_of(folder)) == score(source_of(llama))


@pytest.mark.parametrize("name", ["generation_config.json", "chat_template.json", "additional_chat_templates/a.jinja"])
def test_stop_tokens_and_chat_templates_are_part_of_the_identity(folder, name):
    before = source_of(folder)
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_text('{"eos_token_id": 5}')
    after = source_of(folder)
    assert after.identity != before.identity and after.former_identity == before.former_identity
    assert str(folder / name) in after.stamps


def test_a_config_that_changes_while_the_weights_are_hashed_is_not_taken_for_the_old_one(folder, monkeypatch):
    def hash_slowly(path):
        if path.suffix == ".safetensors":
            edit_config(folder, rms_norm_eps=0.1)
        return "hash"

    monkeypatch.setattr("innerproduct.base.hashes.file_sha256", hash_slowly)
    assert "config.json changed while it was in use" in refusal(folder)


def test_an_adapter_is_merged_into_its_own_base_or_the_one_named(folder, tmp_path):
    merged = source_of(save_adapter(tmp_path / "lora", "out"))
    own = source_of(tmp_path / "lora")
    assert score(own) == pytest.approx(score(merged), abs=1e-5) and score(own) != score(own.base)
    assert str(folder / "model.safetensors") in own.stamps
    other = {"name": "other", "path": str(tiny.save(tmp_path / "other", tiny.module(seed=1)))}
    named, _ = resolve({"name": "tuned", "path": "lora", "base": "other"}, other)
    assert named.identity != own.identity and score(named) != score(own)
    save_adapter(tmp_path / "lost", "/no/such/folder")
    assert "its base '/no/such/folder' is neither a folder here nor a repo" in refusal(tmp_path / "lost")
    save_adapter(tmp_path / "loop", "./loop")
    assert "name each other" in refusal(tmp_path / "loop")


def test_every_other_checkpoint_in_a_folder_is_named(folder):
    gguf_files.save(folder / "sound.gguf")
    for name in ("cut.gguf", "mmproj.gguf", "training_args.bin"):
        (folder / name).write_bytes(b"GGUF")
    source = source_of(folder)
    assert (source.files, source.not_read) == (["model.safetensors"], ["cut.gguf", "mmproj.gguf", "sound.gguf"])
    assert source.notes == [
        "The weights were read from model.safetensors, and not from cut.gguf, sound.gguf beside it."
    ]
    cut, sound = other_weights(source)
    assert "cut.gguf is truncated" in cut.fault and open_weights(sound).tensors == open_weights(source).tensors
    assert other_weights(source_of(folder / "sound.gguf")) == []


@pytest.mark.parametrize(
    ("name", "is_model"),
    [
        ("m-imatrix-Q4_K_M.gguf", True),
        ("m-Q4_K_M-imatrix.gguf", True),
        ("m-IQ3_S-imatrix.gguf", True),
        ("imatrix.gguf", False),
        ("m.imatrix.gguf", False),
    ],
)
def test_a_model_made_with_an_importance_matrix_is_not_taken_for_one(name, is_model):
    assert Gguf().find([name]) == [name] * is_model


def test_a_gguf_model_is_found_by_its_file_or_its_folder(tmp_path):
    first = gguf_files.save(tmp_path / "m.gguf", gguf_files.module("llama"), kind="Q8_0", split_max_tensors=8)
    (tmp_path / "mmproj-m.gguf").touch()
    assert source_of(first).identity == source_of(tmp_path).identity and len(source_of(first).files) > 1
    assert measure("work", source_of(first, weights=False))["blocks"] == 2
    (tmp_path / "other.gguf").touch()
    assert f"as `file`: {first.name}, other.gguf" in refusal(tmp_path)
    source_of(first).paths[1].unlink()
    assert "is missing" in refusal(first)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"base": "origin"}, "Did you mean 'original'?"),
        ({"base": "m"}, "leads back to itself"),
        ({"base": "original"}, "is not an adapter"),
        ({"subfolder": "../out"}, "must lie inside"),
        ({"file": "m.gguf"}, "has no file 'm.gguf'"),
        ({"path": "out/model.safetensors"}, "name the folder"),
        ({"revisions": ["v1"]}, "only list checkpoint-N"),
    ],
)
def test_an_entry_that_cannot_be_followed(folder, entry, message):
    with pytest.raises(UserError) as caught:
        resolve({"name": "m", "path": "out", **entry}, {"name": "original", "path": "out"})
    assert message in str(caught.value)


def test_a_saved_model_that_is_no_revision_of_the_run_is_named(llama, capfd):
    for name in ("checkpoint-1", "checkpoint-best", "Checkpoint_2"):
        shutil.copytree(llama, f"run/{name}")
    Path("run/logs").mkdir()
    Path("run/logs/events.txt").touch()
    [source] = resolve_models(Resolver({}), read_entries([{"name": "run", "path": "run"}]), [], writes=False)
    assert source.revision == "checkpoint-1"
    assert "run leaves out Checkpoint_2, checkpoint-best, since" in capfd.readouterr().err
