"""The trial's checkpoints, written without sight of the detectors, their tests or their results.

A broken one is named when a single fault's places and summary match its pattern. The patterns were fixed before the
first run. Once a detector has been mended to catch a case, that case no longer measures it.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

import torch
from safetensors.torch import load_file
from tokenizers import Tokenizer
from tokenizers.processors import TemplateProcessing

from benchmarks.trial_copies import WEIGHTS, Copy, download

Builder = Callable[[Copy], None]


@dataclass(frozen=True)
class Case:
    name: str
    model: str
    build: Builder
    pattern: str | None  # None for a sound checkpoint


CASES: dict[str, Case] = {}


def broken(model: str, pattern: str | None) -> Callable[[Builder], Builder]:
    def register(build: Builder) -> Builder:
        CASES[build.__name__] = Case(build.__name__, model, build, pattern)
        return build

    return register


def sound(model: str) -> Callable[[Builder], Builder]:
    return broken(model, None)


# Broken tensors


@broken("distilgpt2", r"attn\.c_proj\.weight")
def square_matrices_transposed(copy: Copy) -> None:
    """A converter that tells Conv1D from Linear by shape gets the square ones wrong."""
    with copy.tensors() as tensors:
        tensors.update({name: t.T for name, t in tensors.items() if name.endswith("attn.c_proj.weight")})


@broken("pythia", r"(dense|dense_4h_to_h)\.bias")
def biases_summed_over_ranks(copy: Copy) -> None:
    """After https://github.com/EleutherAI/gpt-neox/pull/1072."""
    with copy.tensors() as tensors:
        tensors.update({name: 2 * t for name, t in tensors.items() if name.endswith(("dense.bias", "4h_to_h.bias"))})


@broken("pythia", r"layers\.3\.mlp\.dense_4h_to_h\.weight")
def ranks_joined_on_wrong_axis(copy: Copy) -> None:
    with copy.tensors() as tensors:
        weight = tensors[name := "gpt_neox.layers.3.mlp.dense_4h_to_h.weight"]
        tensors[name] = torch.cat(weight.chunk(2, dim=1)).reshape(weight.shape)


@broken("smollm2", r"layers?\W+(2|10)\b")
def layers_sorted_as_text(copy: Copy) -> None:
    """0, 1, 10, 11 and so on."""
    order = sorted(range(30), key=str)
    with copy.tensors() as tensors:
        tensors.update({re.sub(r"\d+", lambda n: str(order.index(int(n[0]))), name): t for name, t in tensors.items()})


@broken("pythia", r"embed_out|lm_head")
def head_overwritten_by_embedding(copy: Copy) -> None:
    with copy.tensors() as tensors:
        tensors["embed_out.weight"] = tensors["gpt_neox.embed_in.weight"].clone()


@broken("distilgpt2", r"h\.3\.mlp\.c_fc\.weight")
def page_of_zeros(copy: Copy) -> None:
    """4 KiB that never reached the disk."""
    with copy.tensors() as tensors:
        tensors["transformer.h.3.mlp.c_fc.weight"].view(-1)[1_000_000:1_001_024] = 0


@broken("pythia", r"embed_in")
def bit_flipped_in_rare_token(copy: Copy) -> None:
    with copy.tensors() as tensors:
        tensors["gpt_neox.embed_in.weight"].view(torch.int16)[41_234, 77] ^= 1 << 14


@broken("pythia", r"layers\.4\.attention\.dense\.bias")
def bias_left_out(copy: Copy) -> None:
    with copy.tensors() as tensors:
        del tensors["gpt_neox.layers.4.attention.dense.bias"]


@broken("smollm2-instruct", r"layers?\W+2[0-4]\b")
def stale_shard(copy: Copy) -> None:
    """Five layers are still the base model's, as after an upload that stopped."""
    base = load_file(download("smollm2") / WEIGHTS)
    with copy.tensors() as tensors:
        tensors.update({name: t for name, t in base.items() if re.search(r"layers\.2[0-4]\.", name)})


@broken("distilgpt2", r"wpe")
def positions_off_by_two(copy: Copy) -> None:
    """OPT's offset, applied to a model that has none."""
    with copy.tensors() as tensors:
        table = tensors["transformer.wpe.weight"]
        table[2:] = table[:-2].clone()
    copy.cast("float16")


@broken("pythia", r"layers\.2\.mlp\.dense_h_to_4h\.weight")
def bfloat16_bytes_called_float16(copy: Copy) -> None:
    with copy.tensors() as tensors:
        name = "gpt_neox.layers.2.mlp.dense_h_to_4h.weight"
        tensors[name] = tensors[name].bfloat16().view(torch.float16)


# Broken settings


@broken("smollm2", r"rope_theta|rope_parameters")
def rope_theta_lost(copy: Copy) -> None:
    with copy.json() as config:
        del config["rope_theta"]


@broken("distilgpt2", r"activation")
def exact_gelu(copy: Copy) -> None:
    copy.set(activation_function="gelu")


@broken("pythia", r"num_hidden_layers|layers\.5\b")
def one_layer_too_few(copy: Copy) -> None:
    copy.set(num_hidden_layers=5)


@broken("distilgpt2", r"n_head|num_attention_heads")
def wrong_head_count(copy: Copy) -> None:
    copy.set(n_head=16)


@broken("pythia", r"rope|rotary")
def dynamic_rope_left_on(copy: Copy) -> None:
    """Changes nothing until a text is longer than the context."""
    copy.set(rope_scaling={"rope_type": "dynamic", "factor": 4.0})


# Broken tokenizer and generation files


@broken("pythia", r"added.token|\b502(5[4-9]|6\d|7[0-6])\b|['\"“‘] {2,}['\"”’]")
def indentation_tokens_lost(copy: Copy) -> None:
    with copy.json("tokenizer.json") as tokenizer:
        tokenizer["added_tokens"] = [token for token in tokenizer["added_tokens"] if token["special"]]


@broken("distilgpt2", r"merge")
def last_merges_lost(copy: Copy) -> None:
    with copy.json("tokenizer.json") as tokenizer:
        del tokenizer["model"]["merges"][-200:]
    merges = copy.path / "merges.txt"
    merges.write_bytes(b"".join(merges.read_bytes().splitlines(keepends=True)[:-200]))


@broken("distilgpt2", r"eos|endoftext|post.process")
def end_token_appended(copy: Copy) -> None:
    """A setting for training, saved with the model. After https://github.com/ggml-org/llama.cpp/issues/8990."""
    tokenizer = Tokenizer.from_file(path := str(copy.path / "tokenizer.json"))
    tokenizer.post_processor = TemplateProcessing(single="$A <|endoftext|>", special_tokens=[("<|endoftext|>", 50256)])
    tokenizer.save(path)
    copy.set("tokenizer_config.json", add_eos_token=True)


@broken("smollm2-instruct", r"eos|im_end")
def generation_never_stops(copy: Copy) -> None:
    copy.set("generation_config.json", eos_token_id=0)


@broken("smollm2-instruct", r"chat.template")
def template_loses_newline(copy: Copy) -> None:
    with copy.json("tokenizer_config.json") as config:
        config["chat_template"] = config["chat_template"].replace("assistant\n", "assistant")


@broken("distilgpt2", r"suppress_tokens")
def end_token_suppressed(copy: Copy) -> None:
    """Left behind by a speed test, which wanted outputs of one length."""
    copy.set("generation_config.json", suppress_tokens=[50256])


# Broken under or inside quantisation


@broken("smollm2", r"[qk]_proj")
def gguf_rotary_rows_unpermuted(copy: Copy) -> None:
    copy.convert()
    with copy.gguf() as file:
        for name, rows in file.tensors.items():
            if name.endswith(("attn_q.weight", "attn_k.weight")):
                rows[:] = rows.reshape(-1, 32, 2, 576).swapaxes(1, 2).reshape(rows.shape)
    copy.quantise("Q4_0")


@broken("smollm2", r"ggml\.pre|pre.?tokeni")
def gguf_pre_tokenizer_missing(copy: Copy) -> None:
    """After https://github.com/microsoft/BitNet/pull/508."""
    copy.convert()
    with copy.gguf() as file:
        del file.settings["tokenizer.ggml.pre"]
    copy.quantise("Q8_0")


@broken("pythia", r"bos|endoftext")
def gguf_start_token_added(copy: Copy) -> None:
    """After https://github.com/ggml-org/llama.cpp/issues/3966."""
    copy.convert()
    with copy.gguf() as file:
        file.settings["tokenizer.ggml.add_bos_token"] = True
    copy.quantise("Q8_0")


@broken("pythia", r"rotary|rope")
def gguf_whole_head_rotated(copy: Copy) -> None:
    copy.convert()
    with copy.gguf() as file:
        file.settings["gptneox.rope.dimension_count"] = 64
    copy.quantise("Q5_0")


@broken("distilgpt2", r"h\.2\.ln_[12]")
def gguf_norms_exchanged(copy: Copy) -> None:
    copy.convert()
    with copy.gguf() as file:
        for part in ("weight", "bias"):
            first, second = f"blk.2.attn_norm.{part}", f"blk.2.ffn_norm.{part}"
            file.tensors[first], file.tensors[second] = file.tensors[second], file.tensors[first]
    copy.quantise("Q4_0")


@broken("distilgpt2", r"h\.4\.mlp\.c_fc\.weight")
def gguf_nibbles_exchanged(copy: Copy) -> None:
    copy.convert()
    copy.quantise("Q4_0")
    with copy.gguf() as file:
        codes = file.tensors["blk.4.ffn_up.weight"].reshape(-1, 18)[:, 2:]
        codes[:] = codes << 4 | codes >> 4


@broken("pythia", r"layers\.1\.mlp\.dense_h_to_4h\.weight")
def gguf_page_of_zeros(copy: Copy) -> None:
    copy.convert()
    copy.quantise("Q4_1")
    with copy.gguf() as file:
        file.tensors["blk.1.ffn_up.weight"].reshape(-1)[204_800:208_896] = 0


@broken("distilgpt2", r"h\.1\.attn\.c_proj\.weight")
def gguf_adapter_merged_by_mistake(copy: Copy) -> None:
    """An update of rank 4 and a tenth of the matrix's norm, about the size of the quantiser's own error."""
    copy.convert()
    left, right = torch.randn(2, 768, 4, generator=torch.Generator().manual_seed(0))
    update = left @ right.T
    with copy.gguf() as file:
        weight = torch.from_numpy(file.tensors["blk.1.attn_output.weight"])
        weight += update * (0.1 * weight.float().norm() / update.norm())
    copy.quantise("Q4_0")


@broken("pythia", r"layers\.[23]\.attention\.dense\.weight")
def nf4_scales_of_another_layer(copy: Copy) -> None:
    copy.bitsandbytes(load_in_4bit=True, bnb_4bit_quant_type="nf4")
    with copy.tensors() as tensors:
        scales = "gpt_neox.layers.{}.attention.dense.weight.absmax"
        tensors[scales.format(3)] = tensors[scales.format(2)].clone()


@broken("pythia", r"zero.point|(dense|query_key_value|dense_h_to_4h|dense_4h_to_h)\.weight")
def int4_zero_points_off_by_one(copy: Copy) -> None:
    """The difference between GPTQ's two formats."""
    copy.compress(bits=4, zero_point_error=1)


@broken("pythia", r"layers\.2\.(mlp\.dense_h_to_4h|post_attention_layernorm)")
def int4_smoothing_half_folded(copy: Copy) -> None:
    """AWQ's scales go into the matrix, and are not taken out of the norm before it."""
    with copy.tensors() as tensors:
        scales = (0.15 * torch.randn(512, generator=torch.Generator().manual_seed(0))).exp()
        tensors["gpt_neox.layers.2.mlp.dense_h_to_4h.weight"] *= scales
    copy.compress(bits=4)


# Sound


@sound("distilgpt2")
def cast_to_bfloat16(copy: Copy) -> None:
    copy.cast("bfloat16")


@sound("smollm2")
def cast_to_float16(copy: Copy) -> None:
    copy.cast("float16")


@sound("pythia")
def resharded_in_float32(copy: Copy) -> None:
    copy.resave(shard="60MB", dtype=torch.float32)


@sound("smollm2-instruct")
def resaved_with_template_file(copy: Copy) -> None:
    copy.resave()


@sound("distilgpt2")
def prefix_and_masks_dropped(copy: Copy) -> None:
    with copy.tensors() as tensors:
        kept = {name.removeprefix("transformer."): t for name, t in tensors.items() if not name.endswith(".attn.bias")}
        tensors.clear()
        tensors.update(kept)


@sound("distilgpt2")
def head_untied(copy: Copy) -> None:
    with copy.tensors() as tensors:
        tensors["lm_head.weight"] = tensors["transformer.wte.weight"].clone()
    copy.set(tie_word_embeddings=False)


@sound("distilgpt2")
def same_gelu_by_another_name(copy: Copy) -> None:
    copy.set(activation_function="gelu_pytorch_tanh", attn_pdrop=0.0, use_cache=False)


@sound("pythia")
def saved_by_torch(copy: Copy) -> None:
    torch.save(load_file(copy.path / WEIGHTS), copy.path / "pytorch_model.bin")
    (copy.path / WEIGHTS).unlink()


@sound("distilgpt2")
def gguf_f16(copy: Copy) -> None:
    copy.convert()


@sound("distilgpt2")
def gguf_q4_0_rewritten(copy: Copy) -> None:
    """Also shows that rewriting a file, as the broken cases do, is harmless."""
    copy.convert()
    copy.quantise("Q4_0")
    with copy.gguf() as file:
        file.settings["general.name"] = "Renamed"


@sound("pythia")
def gguf_q3_k_s(copy: Copy) -> None:
    copy.convert()
    copy.quantise("Q3_K_S")


@sound("pythia")
def gguf_q5_1(copy: Copy) -> None:
    copy.convert()
    copy.quantise("Q5_1")


@sound("smollm2")
def gguf_q4_k_s(copy: Copy) -> None:
    copy.convert()
    copy.quantise("Q4_K_S")


@sound("distilgpt2")
def nf4_double_quantised(copy: Copy) -> None:
    copy.bitsandbytes(load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_use_double_quant=True)


@sound("pythia")
def llm_int8(copy: Copy) -> None:
    copy.bitsandbytes(load_in_8bit=True)


@sound("pythia")
def int4_in_groups(copy: Copy) -> None:
    copy.compress(bits=4)
