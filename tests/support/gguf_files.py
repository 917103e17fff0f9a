"""Write a tiny model as llama.cpp's converter would, with the gguf package's own writer and its table of names."""

import json
import math
import re

import gguf
import numpy as np
import torch

from tests.support import tiny

ARCHITECTURES = {"mistral": "llama", "mixtral": "llama", "qwen3_moe": "qwen3moe", "gemma3_text": "gemma3"}
ARCHITECTURES |= {"gpt_neox": "gptneox", "phi": "phi2", "qwen2_moe": "qwen2moe"}
# A GGUF file has no place for these, so a model survives conversion only with the values that llama.cpp assumes.
CONVERTIBLE = {
    "llama": {},
    "mistral": {"sliding_window": None},
    "mixtral": {},
    "qwen2": {},
    "qwen3": {},
    "qwen3_moe": {"norm_topk_prob": True},
    "qwen2_moe": {"num_experts": 4, "shared_expert_intermediate_size": 56, **tiny.EXPERTS},
    "olmoe": {"num_experts": 4, "num_experts_per_tok": 2},
    "starcoder2": {},
    "phi": {"num_key_value_heads": 4, "intermediate_size": 128},
    "gemma": {"head_dim": 12},
    "gemma2": {"query_pre_attn_scalar": 12},
    "gemma3_text": {"query_pre_attn_scalar": 8, "num_hidden_layers": 6, "layer_types": None},
    "phi3": {},
    "gpt2": {},
    "gpt_neox": {},
    "lfm2": {},
}


def module(family="llama", **changes):
    return tiny.module(family, **CONVERTIBLE[family] | changes)


def save(path, model=None, kind="F32", bos=False, metadata=None, change=None, **options):
    """`metadata` overrides keys (None drops one); `change` edits the dict of tensors, under GGUF's names, in place."""
    model = model or module()
    tensors = tensors_of(model)
    if change:
        change(tensors)
    values = metadata_of(model.config) | vocabulary_of(tiny.tokenizer(bos), model.config.vocab_size, bos)
    return write(path, values | (metadata or {}), tensors, kind, **options)


def write(path, metadata, tensors, kind="F32", split_max_tensors=0):
    """Matrices are stored as `kind` where their rows fit it. A tensor may also be raw bytes with their type."""
    writer = gguf.GGUFWriter(path, metadata["general.architecture"], split_max_tensors=split_max_tensors)
    for key, value in metadata.items():
        if value is not None and key != "general.architecture":
            whole = type(value) is int and value >= 0
            writer.add_key_value(key, value, gguf.GGUFValueType.UINT32 if whole else gguf.GGUFValueType.get_type(value))
    for name, tensor in tensors.items():
        data, stored = tensor if isinstance(tensor, tuple) else _quantised(name, tensor, kind)
        writer.add_tensor(name, data, raw_dtype=gguf.GGMLQuantizationType[stored])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return writer.format_shard_names(writer.path)[0]


def _quantised(name, tensor, kind):
    length = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[kind]][0]
    if tensor.ndim == 1 or tensor.shape[-1] % length or re.search("gate_inp|position_embd|conv.conv", name):
        kind = "F32"
    return gguf.quantize(np.ascontiguousarray(tensor.float().numpy()), gguf.GGMLQuantizationType[kind]), kind


def interleaved(tensor, heads):
    return tensor.reshape(heads, 2, -1, *tensor.shape[1:]).swapaxes(1, 2).reshape(tensor.shape)


def tensors_of(model):
    config = model.config
    family, heads = architecture_of(config), config.num_attention_heads
    [number] = [number for number, name in gguf.MODEL_ARCH_NAMES.items() if name == family]
    names = gguf.get_tensor_name_map(number, config.num_hidden_layers)
    tensors = {}
    for name, parameter in model.named_parameters():
        tensor = parameter.detach().clone()
        if found := re.search(r"(\d+)\.mlp\.experts\.(\w+)_proj", name):
            parts = found[2].split("_")
            for part, chunk in zip(parts, tensor.chunk(len(parts), dim=1), strict=True):
                tensors[f"blk.{found[1]}.ffn_{part}_exps.weight"] = chunk
            continue
        if family == "llama" and re.search("[qk]_proj", name):
            tensor = interleaved(tensor, heads if "q_proj" in name else config.num_key_value_heads)
        elif "query_key_value" in name:
            tensor = tensor.reshape(heads, 3, -1).swapaxes(0, 1).reshape(tensor.shape)
        elif family.startswith("gemma") and name.endswith("norm.weight"):
            tensor = tensor.float() + 1
        elif family == "gpt2" and re.search(r"\.c_\w+\.weight", name):
            tensor = tensor.T
        elif "conv.conv" in name:
            tensor = tensor.squeeze(1)
        tensors[names.get_name(name, (".weight", ".bias"))] = tensor
    return tensors | _rope_tables(config)


def _rope_tables(config):
    rope = getattr(config, "rope_parameters", None) or {}
    if rope.get("rope_type") == "longrope":
        return {f"rope_factors_{length}.weight": torch.tensor(rope[f"{length}_factor"]) for length in ("short", "long")}
    if rope.get("rope_type") != "llama3":
        return {}
    wavelengths = 2 * math.pi * rope["rope_theta"] ** (torch.arange(0, config.head_dim, 2) / config.head_dim)
    low, high = rope["low_freq_factor"], rope["high_freq_factor"]
    blend = ((rope["original_max_position_embeddings"] / wavelengths - low) / (high - low)).clamp(0, 1)
    return {"rope_freqs.weight": 1 / ((1 - blend) / rope["factor"] + blend)}


def architecture_of(config):
    return ARCHITECTURES.get(config.model_type, config.model_type)


def metadata_of(config):
    def setting(*names):
        return next((value for name in names if (value := getattr(config, name, None)) is not None), None)

    family, context = architecture_of(config), config.max_position_embeddings
    head = setting("head_dim") or config.hidden_size // config.num_attention_heads
    ropes = setting("rope_parameters") or {}
    rope = ropes.get("full_attention", ropes)
    kv_heads = setting("num_key_value_heads")
    if family == "lfm2":
        kv_heads = [0 if kind == "conv" else kv_heads for kind in config.layer_types]
    values = {
        "block_count": config.num_hidden_layers,
        "context_length": context,
        "embedding_length": config.hidden_size,
        "feed_forward_length": setting("intermediate_size") or 4 * config.hidden_size,
        "attention.head_count": config.num_attention_heads,
        "attention.head_count_kv": kv_heads,
        "attention.key_length": setting("head_dim"),
        "attention.value_length": setting("head_dim"),
        "attention.layer_norm_rms_epsilon": setting("rms_norm_eps", "norm_eps"),
        "attention.layer_norm_epsilon": setting("layer_norm_eps", "layer_norm_epsilon", "norm_epsilon"),
        "attention.sliding_window": setting("sliding_window") if family in ("gemma2", "gemma3", "phi3") else None,
        "attn_logit_softcapping": setting("attn_logit_softcapping"),
        "final_logit_softcapping": setting("final_logit_softcapping"),
        "expert_count": setting("num_local_experts", "num_experts"),
        "expert_used_count": setting("num_experts_per_tok"),
        "expert_feed_forward_length": setting("moe_intermediate_size"),
        "expert_shared_feed_forward_length": setting("shared_expert_intermediate_size"),
        "use_parallel_residual": setting("use_parallel_residual"),
        "shortconv.l_cache": setting("conv_L_cache"),
        "rope.freq_base": rope.get("rope_theta"),
        "rope.freq_base_swa": ropes.get("sliding_attention", {}).get("rope_theta"),
        "rope.dimension_count": int(head * rope.get("partial_rotary_factor", 1)) if rope else None,
    }
    original = rope.get("original_max_position_embeddings", setting("original_max_position_embeddings"))
    if rope.get("rope_type") != "llama3":
        values["rope.scaling.original_context_length"] = original
    if rope.get("rope_type") in ("linear", "yarn"):
        values |= {"rope.scaling.type": rope["rope_type"], "rope.scaling.factor": float(rope["factor"])}
    if rope.get("rope_type") == "longrope":
        values["rope.scaling.attn_factor"] = math.sqrt(1 + math.log(context / original) / math.log(original))
    return {"general.architecture": family} | {f"{family}.{key}": value for key, value in values.items()}


def vocabulary_of(tokenizer, rows, bos=False):
    """Of a byte-level tokenizer that cuts words as GPT-2's does."""
    known = {index: token for token, index in tokenizer.get_vocab().items()}
    kinds = dict.fromkeys(known, gguf.TokenType.NORMAL)
    for index, token in tokenizer.added_tokens_decoder.items():
        kinds[index] = gguf.TokenType.CONTROL if token.special else gguf.TokenType.USER_DEFINED
    values = {
        "model": "gpt2",
        "pre": "gpt-2",
        "tokens": [known.get(index, f"[PAD{index}]") for index in range(rows)],
        "token_type": [int(kinds.get(index, gguf.TokenType.UNUSED)) for index in range(rows)],
        "merges": [" ".join(pair) for pair in json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]],
        "bos_token_id": tokenizer.bos_token_id,
        "eos_token_id": tokenizer.eos_token_id,
        "add_bos_token": bos,
    }
    template = {"tokenizer.chat_template": tokenizer.chat_template}
    return {f"tokenizer.ggml.{key}": value for key, value in values.items()} | template
