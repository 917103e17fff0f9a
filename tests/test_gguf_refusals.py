"""What cannot be read rightly from a GGUF file is refused or named."""

import random
import struct
import subprocess
import sys

import numpy as np
import pytest
import torch

from innerproduct.base.errors import UserError
from innerproduct.formats.gguf.binary import read_header
from innerproduct.formats.gguf.description import describe
from innerproduct.formats.gguf.parts import parts_of
from innerproduct.formats.gguf.reader import GgufWeights
from innerproduct.formats.gguf.tokenizer import load_tokenizer
from tests.support import gguf_files


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return gguf_files.save(tmp_path_factory.mktemp("gguf") / "m.gguf", kind="Q8_0")


def refusal(*paths):
    with pytest.raises(UserError) as caught:
        describe(paths)
    assert str(caught.value).startswith(tuple(path.name for path in paths))
    return str(caught.value)


@pytest.mark.parametrize(
    ("family", "key", "value", "words"),
    [
        ("llama", "general.architecture", "mamba", "architecture 'mamba'"),
        ("llama", "general.type", "adapter", "kind 'adapter'"),
        ("llama", "tokenizer.ggml.pre", "novel", "tokenizer.ggml.pre to 'novel'"),
        ("llama", "tokenizer.ggml.model", "t5", "tokenizer.ggml.model to 't5'"),
        ("llama", "tokenizer.ggml.token_type", [1], "512 tokens, with 1 types"),
        ("llama", "llama.attention.causal", False, "llama.attention.causal to False"),
        ("llama", "prism.hadamard.version", 1, "prism.hadamard.version"),
        ("llama", "llama.rope.dimension_count", 4, "llama.rope.dimension_count to 4"),
        ("llama", "llama.rope.scaling.type", "dynamic", "'dynamic'"),
        ("llama", "llama.feed_forward_length", [48, 40], "the same in every block"),
        ("llama", "llama.attention.layer_norm_rms_epsilon", None, "lacks the setting"),
        ("llama", "llama.rope.freq_base", float("nan"), "a positive number"),
        ("llama", "llama.block_count", "2", "a whole number"),
        ("llama", "llama.block_count", 10**9, "from 1 to 1,024"),
        ("llama", "llama.embedding_length", 2**31, "llama.embedding_length"),
        ("llama", "llama.attention.head_count", 0, "llama.attention.head_count"),
        ("mixtral", "llama.expert_group_count", 2, "llama.expert_group_count"),
        ("gemma2", "gemma2.rope.freq_base_swa", 5.0, "one rotary base"),
        ("lfm2", "lfm2.attention.sliding_window", 4, "no sliding window"),
    ],
)
def test_metadata_that_cannot_be_followed_is_refused(family, key, value, words, tmp_path):
    assert words in refusal(gguf_files.save(tmp_path / "m.gguf", gguf_files.module(family), metadata={key: value}))


@pytest.mark.parametrize(
    ("family", "key", "value", "words"),
    [
        ("llama", "llama.logit_scale", 0.5, "llama.logit_scale to 0.5. That is not applied"),
        ("llama", "llama.block_count", 1, "tensors past its 1 blocks"),
        ("llama", "tokenizer.ggml.pre", None, "names no pre-tokenizer"),
        ("phi3", "phi3.attention.sliding_window", 4, "llama.cpp runs phi3 models with no window"),
    ],
)
def test_what_a_reader_should_know_is_noted(family, key, value, words, tmp_path):
    found = describe([gguf_files.save(tmp_path / "m.gguf", gguf_files.module(family), metadata={key: value})])
    assert [words in note for note in found.notes] == [True]
    assert found.runtime.unknown == [key] * ("logit" in key) and len(found.contradictions) == ("block_count" in key)


YARN = {"rope_type": "yarn", "rope_theta": 100.0, "factor": 4.0, "original_max_position_embeddings": 16}


@pytest.mark.parametrize(
    ("family", "changes", "key", "value", "ignored"),
    [
        ("qwen2", {"rope_parameters": YARN}, "qwen2.rope.scaling.yarn_beta_fast", 8.0, True),
        ("qwen2", {"rope_parameters": YARN}, "qwen2.rope.scaling.yarn_beta_fast", 32.0, False),
        ("llama", {"rope_parameters": YARN}, "llama.rope.scaling.yarn_truncate", False, True),
        ("phi3", {}, "phi3.attention.sliding_window", 4, True),
        ("qwen3_moe", {}, "qwen3moe.expert_shared_feed_forward_length", 0, False),
    ],
)
def test_a_setting_that_llama_cpp_does_not_read_is_not_applied(family, changes, key, value, ignored, tmp_path):
    model = gguf_files.module(family, **changes)
    found = describe([gguf_files.save(tmp_path / "m.gguf", model, metadata={key: value})])
    assert found.settings == describe([gguf_files.save(tmp_path / "without.gguf", model)]).settings
    assert [key in note for note in found.notes] == [True] * ignored and not found.runtime.unknown


@pytest.mark.parametrize(
    ("name", "tensor", "words"),
    [
        ("blk.0.ffn_up.scale", torch.ones(1), "holds blk.0.ffn_up.scale"),
        ("blk.0.attn_q_norm.weight", torch.ones(8), "holds blk.0.attn_q_norm.weight"),
        ("output.bias", torch.ones(512), "holds output.bias"),
        ("blk.0.attn_qkv.weight", torch.ones(64, 32), "holds blk.0.attn_qkv.weight"),
        ("rope_freqs.weight", torch.zeros(4), "not 4 positive"),
        ("output.weight", (np.zeros((2, 40), np.uint8), "Q8_1"), "as type Q8_1"),
    ],
)
def test_a_tensor_that_has_no_place_is_refused(name, tensor, words, tmp_path):
    assert words in refusal(gguf_files.save(tmp_path / "m.gguf", change=lambda tensors: tensors.update({name: tensor})))


@pytest.mark.parametrize(
    ("start", "words"),
    [
        (b"version https://git-lfs", "Git LFS pointer"),
        (b"<!doctype html>", "not a GGUF file"),
        (b"GGUF\0\0\0\3", "big-endian"),
        (b"GGUF\1\0\0\0", "version 1"),
        (b"GGUF" + struct.pack("<IQ", 3, 2**60), "claims 1,152,921,504,606,846,976 tensors"),
        (b"GGUF" + struct.pack("<IQQQ", 3, 0, 1, 2**60), "runs past the end"),
        (b"GGUF" + struct.pack("<IQQQcIIQ", 3, 0, 1, 1, b"k", 9, 8, 2**40), "items in a list"),
        (b"GGUF" + struct.pack("<IQQQcIQQIQ", 3, 1, 0, 1, b"t", 2, 2**40, 2**40, 0, 0), "header promises"),
    ],
)
def test_a_false_header_is_refused(start, words, whole, tmp_path):
    (path := tmp_path / "m.gguf").write_bytes(start + whole.read_bytes()[len(start) :])
    assert words in refusal(path)


def test_a_file_cut_anywhere_is_refused(whole, tmp_path):
    data, path = whole.read_bytes(), tmp_path / "m.gguf"
    for length in [*range(40), *range(40, len(data), 499), len(data) - 1]:
        path.write_bytes(data[:length])
        assert "truncated or damaged" in refusal(path)


def test_a_wrong_byte_in_the_header_gives_a_reading_or_a_message(whole, tmp_path):
    data, path, chance = whole.read_bytes(), tmp_path / "m.gguf", random.Random(0)
    end = min(placed.start for placed in read_header(whole)[1].values())
    refused = 0
    for at in chance.sample([*range(800), *range(end - 1400, end)], 200):
        path.write_bytes(data[:at] + bytes([data[at] ^ 1 << chance.randrange(8)]) + data[at + 1 :])
        try:
            weights = GgufWeights([path])
            assert all(weights.read(name).shape == stored.shape for name, stored in weights.tensors.items())
            load_tokenizer([path])
        except UserError as error:
            refused += 1
            assert str(error).startswith("m.gguf ")
    assert refused > 100


def test_a_split_model_needs_all_its_own_parts(tmp_path):
    gguf_files.save(tmp_path / "m.gguf", split_max_tensors=8)
    first, second, third = sorted(tmp_path.iterdir())
    with pytest.raises(UserError, match=f"{second.name} is missing"):
        parts_of(first.name, [first.name, third.name])
    assert "is part 1 of 3" in refusal(first)
    assert "is part 3 of 3" in refusal(first, third, second)


def test_describing_needs_no_torch(whole):
    code = "import sys, pathlib, innerproduct.sources.resolve, innerproduct.formats.gguf.description as g\n"
    code += "g.describe([pathlib.Path(sys.argv[1])]); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code, whole], capture_output=True, text=True, check=True).stdout
    assert {"gguf", "torch", "transformers"} & set(modules.split()) == {"gguf"}
