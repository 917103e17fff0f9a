"""For each architecture, the config.json that makes transformers do what llama.cpp's graph does."""

from collections.abc import Callable
from dataclasses import dataclass

from innerproduct.base import limits
from innerproduct.formats.container import ModelConfig
from innerproduct.formats.gguf import names
from innerproduct.formats.gguf.binary import Placed
from innerproduct.formats.gguf.metadata import Metadata
from innerproduct.formats.gguf.rope import ORIGINAL, rope_parameters
from innerproduct.formats.gguf.sizes import KV_HEADS, ROTATED, Sizes

WINDOW, PATTERN = ".attention.sliding_window", ".attention.sliding_window_pattern"
RMS_EPSILON, EPSILON = ".attention.layer_norm_rms_epsilon", ".attention.layer_norm_epsilon"
OWN_HEAD = {"tie_word_embeddings": False}  # in these families llama.cpp does not fall back on the table
Tensors = dict[str, Placed]


@dataclass(frozen=True)
class Family:
    model_type: str
    class_name: str
    settings: ModelConfig
    names: names.Names
    # What the converter does to the tensors.
    interleaves: bool = False  # the halves of each head of q and k
    groups_qkv: bool = False  # all q, all k, all v, where the original goes head by head
    transposes: bool = False  # the blocks' matrices
    adds_one: bool = False  # to each norm's gains


def _decoder(meta: Metadata, tensors: Tensors, sizes: Sizes, partly_rotated: bool = False) -> ModelConfig:
    if sizes.rotated != sizes.head and not partly_rotated:
        raise meta.cannot_follow(ROTATED, f"transformers turns all {sizes.head} numbers of a head in this family")
    rope = rope_parameters(meta, tensors, sizes.rotated, sizes.context)
    if partly_rotated:
        share = sizes.rotated / sizes.head  # transformers multiplies it out again, and rounds down
        rope["partial_rotary_factor"] = share if int(share * sizes.head) == sizes.rotated else share + 1e-9
    return {
        "hidden_size": sizes.width,
        "intermediate_size": sizes.inner,
        "num_hidden_layers": sizes.blocks,
        "num_attention_heads": sizes.heads,
        "max_position_embeddings": sizes.context,
        "rope_parameters": rope,
    }


def _grouped(meta: Metadata, sizes: Sizes, epsilon: str = "rms_norm_eps") -> ModelConfig:
    own_head = {} if sizes.head * sizes.heads == sizes.width else {"head_dim": sizes.head}
    return {"num_key_value_heads": sizes.kv_heads, epsilon: meta.real(RMS_EPSILON)} | own_head


def _like_llama(meta: Metadata, tensors: Tensors, sizes: Sizes) -> ModelConfig:
    return _decoder(meta, tensors, sizes) | _grouped(meta, sizes) | {"hidden_act": "silu"}


def _experts(meta: Metadata, key: str = "num_local_experts") -> ModelConfig:
    count = meta.whole(".expert_count", most=limits.EXPERTS)
    return {key: count, "num_experts_per_tok": meta.whole(".expert_used_count", most=count)}


def _expert_width(meta: Metadata, sizes: Sizes) -> int:
    stated = meta.whole(".expert_feed_forward_length", 0, least=0, most=sizes.longest)
    return stated or sizes.inner // meta.whole(".expert_used_count")


def _check_tied(meta: Metadata, tensors: Tensors) -> None:
    if "output.weight" in tensors:
        raise meta.refusal(
            f"holds an output.weight, with which llama.cpp loads no {meta.architecture} model. Convert it again."
        )


def _has_bias(tensors: Tensors, *parts: str) -> bool:
    return any(name.endswith(tuple(f".{part}.bias" for part in parts)) for name in tensors)


def llama(meta: Metadata, tensors: Tensors, sizes: Sizes) -> Family:
    """Also Mistral, whose sliding window the converter drops, and Mixtral."""
    settings = _like_llama(meta, tensors, sizes)
    if meta.whole(".expert_count", 0, least=0):
        settings |= _experts(meta) | {"sliding_window": None}
        return Family("mixtral", "MixtralForCausalLM", settings, names.MIXTRAL, interleaves=True)
    settings["attention_bias"] = _has_bias(tensors, *names.ATTENTION, "attn_qkv")
    settings["mlp_bias"] = _has_bias(tensors, *names.GATED)
    return Family("llama", "LlamaForCausalLM", settings | {"head_dim": sizes.head}, names.LLAMA, interleaves=True)


def qwen2(meta: Metadata, tensors: Tensors, sizes: Sizes) -> Family:
    return Family("qwen2", "Qwen2ForCausalLM", _like_llama(meta, tensors, sizes), names.QWEN2)


def qwen2moe(meta: Metadata, tensors: Tensors, sizes: Sizes) -> Family:
    shared = meta.whole(".expert_shared_feed_forward_length", 0, least=0, most=sizes.longest)
    settings = _like_llama(meta, tensors, sizes) | _experts(meta, "num_experts") | OWN_HEAD
    settings |= {
        "moe_intermediate_size": _expert_width(meta, sizes),
        "shared_expert_intermediate_size": shared or sizes.inner,
        "norm_topk_prob": False,
        "qkv_bias": _has_bias(tensors, *names.PROJECTIONS, "attn_qkv"),
    }
    return Family("qwen2_moe", "Qwen2MoeForCausalLM", settings, names.QWEN2_MOE)


def olmoe(meta: Metadata, tensors: Tensors, sizes: Sizes) -> Family:
    settings = _like_llama(meta, tensors, sizes) | _experts(meta, "num_experts") | OWN_HEAD
    return Family("olmoe", "OlmoeForCausalLM", settings | {"norm_topk_prob": False, "clip_qkv": None}, names.OLMOE)


def qwen3(meta: Metadata, tensors: Tensors, sizes: Sizes) -> Family:
    settings = _like_llama(meta, tensors, sizes) | {"head_dim": sizes.head}
    return Family("qwen3", "Qwen3ForCausalLM", settings, names.QWEN3)


def qwen3moe(meta: Metadata, tensors: Tensors, sizes: Sizes) -> Family:
    settings = _like_llama(meta, tensors, sizes) | _experts(meta) | {"head_dim": sizes.head, "norm_topk_prob": True}
    settings["moe_intermediate_size"] = _expert_width(meta, sizes)
    return Family("qwen3_moe", "Qwen3MoeForCausalLM", settings, names.QWEN3_MOE)


def gemma(meta: Metadata, tensors: Tensors, sizes: Sizes) -> Family:
    _check_tied(meta, tensors)
    settings = _like_llama(meta, tensors, sizes) | {"head_dim": sizes.head, "hidden_act": "gelu_pytorch_tanh"}
    return Family("gemma", "GemmaForCausalLM", settings, names.GEMMA, adds_one=True)


def _gemma(meta: Metadata, tensors: Tensors, sizes: Sizes, window: int, period: int, largest: int) -> ModelConfig:
    if meta.is_list(PATTERN):
        sliding = meta.per_block(PATTERN, sizes.blocks)
    else:
        period = meta.whole(PATTERN, period, least=0)
        sliding = [not period or (block + 1) % period for block in range(sizes.blocks)]
    settings = _decoder(meta, tensors, sizes) | _grouped(meta, sizes)
    return settings | {
        "head_dim": sizes.head,
        "hidden_activation": "gelu_pytorch_tanh",
        "layer_types": ["sliding_attention" if window and slides else "full_attention" for slides in sliding],
        "sliding_window": window or sizes.context,
        # The file does not hold it. llama.cpp knows the 27B models, which differ, by their number of blocks.
        "query_pre_attn_scalar": sizes.width // sizes.heads if sizes.blocks == largest else sizes.head,
    }


def gemma2(meta: Metadata, tensors: Tensors, sizes: Sizes) -> Family:
    _check_tied(meta, tensors)
    settings = _gemma(meta, tensors, sizes, meta.whole(WINDOW, 4096), period=2, largest=46)
    theta = settings["rope_parameters"]["rope_theta"]
    if meta.real(".rope.freq_base_swa", theta) != theta:
        raise meta.cannot_follow(".rope.freq_base_swa", "transformers has one rotary base for all of Gemma 2's blocks")
    settings["attn_logit_softcapping"] = meta.real(".attn_logit_softcapping", 50.0, zero=False)
    settings["final_logit_softcapping"] = meta.real(".final_logit_softcapping", 30.0, zero=False)
    return Family("gemma2", "Gemma2ForCausalLM", settings, names.GEMMA2, adds_one=True)


def gemma3(meta: Metadata, tensors: Tensors, sizes: Sizes) -> Family:
    settings = _gemma(meta, tensors, sizes, meta.whole(WINDOW, 0, least=0), period=6, largest=62)
    full = settings["rope_parameters"]
    if full["rope_type"] not in ("default", "linear"):
        raise meta.refusal(
            "scales its rotary frequencies by YaRN or by rope.scaling.attn_factor, which is not read for gemma3. "
            "Use the original checkpoint."
        )
    sliding = {"rope_theta": meta.real(".rope.freq_base_swa", 10_000.0, zero=False), "rope_type": "default"}
    settings["rope_parameters"] = {"full_attention": full, "sliding_attention": sliding}
    settings["final_logit_softcapping"] = meta.real(".final_logit_softcapping", 0) or None
    return Family("gemma3_text", "Gemma3ForCausalLM", settings, names.GEMMA3, adds_one=True)


def phi2(meta: Metadata, tensors: Tensors, sizes: Sizes) -> Family:
    settings = _decoder(meta, tensors, sizes, partly_rotated=True) | OWN_HEAD
    settings |= {"num_key_value_heads": sizes.kv_heads, "layer_norm_eps": meta.real(EPSILON), "hidden_act": "gelu_new"}
    return Family("phi", "PhiForCausalLM", settings, names.PHI2)


def starcoder2(meta: Metadata, tensors: Tensors, sizes: Sizes) -> Family:
    settings = _decoder(meta, tensors, sizes) | {
        "num_key_value_heads": sizes.kv_heads,
        "norm_epsilon": meta.real(EPSILON),
        "hidden_act": "gelu_pytorch_tanh",
        "sliding_window": None,
    }
    return Family("starcoder2", "Starcoder2ForCausalLM", settings, names.STARCODER2)


def phi3(meta: Metadata, tensors: Tensors, sizes: Sizes) -> Family:
    settings = _decoder(meta, tensors, sizes, partly_rotated=True) | _grouped(meta, sizes)
    window = meta.whole(WINDOW, 0, least=0)
    if 0 < window < sizes.context:
        meta.ignore(WINDOW, "phi3 models with no window")
        window = 0
    settings["original_max_position_embeddings"] = meta.whole(ORIGINAL, 0, least=0) or sizes.context
    settings |= {"hidden_act": "silu", "sliding_window": window or None}
    return Family("phi3", "Phi3ForCausalLM", settings, names.PHI3)


def _check_plain_heads(meta: Metadata, sizes: Sizes) -> None:
    if sizes.kv_heads != sizes.heads or sizes.head * sizes.heads != sizes.width:
        raise meta.cannot_follow(".attention.head_count", "in this family q, k and v each fill the model's width")


def gpt2(meta: Metadata, tensors: Tensors, sizes: Sizes) -> Family:
    _check_plain_heads(meta, sizes)
    settings = {
        "n_embd": sizes.width,
        "n_inner": None if sizes.inner == 4 * sizes.width else sizes.inner,
        "n_layer": sizes.blocks,
        "n_head": sizes.heads,
        "n_positions": sizes.context,
        "activation_function": "gelu_new",
        "layer_norm_epsilon": meta.real(EPSILON),
    }
    return Family("gpt2", "GPT2LMHeadModel", settings, names.GPT2, transposes=True)


def gptneox(meta: Metadata, tensors: Tensors, sizes: Sizes) -> Family:
    _check_plain_heads(meta, sizes)
    settings = _decoder(meta, tensors, sizes, partly_rotated=True) | {
        "hidden_act": "gelu",  # the family's own; llama.cpp's kernel approximates it
        "layer_norm_eps": meta.real(EPSILON),
        "use_parallel_residual": meta.flag(".use_parallel_residual"),
        **OWN_HEAD,
    }
    return Family("gpt_neox", "GPTNeoXForCausalLM", settings, names.GPT_NEOX, groups_qkv=True)


def lfm2(meta: Metadata, tensors: Tensors, sizes: Sizes) -> Family:
    if meta.whole(WINDOW, 0, least=0):
        raise meta.cannot_follow(WINDOW, "transformers has no sliding window for LFM2")
    kv_heads = meta.per_block(KV_HEADS, sizes.blocks, sizes.heads)
    settings = _decoder(meta, tensors, sizes) | _grouped(meta, sizes, "norm_eps")
    settings |= {
        "layer_types": ["full_attention" if count else "conv" for count in kv_heads],
        "conv_L_cache": meta.whole(".shortconv.l_cache", most=sizes.longest),
        "block_auto_adjust_ff_dim": False,  # the converter has done so
    }
    return Family("lfm2", "Lfm2ForCausalLM", settings, names.LFM2)


FAMILIES: dict[str, Callable[[Metadata, Tensors, Sizes], Family]] = {
    read.__name__: read
    for read in (
        *(gemma, gemma2, gemma3, gpt2, gptneox, lfm2, llama, olmoe),
        *(phi2, phi3, qwen2, qwen2moe, qwen3, qwen3moe, starcoder2),
    )
}
