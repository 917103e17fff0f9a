"""llama.cpp's names for tensors, and transformers'. Both leave out ".weight" and ".bias"."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Names:
    outside: dict[str, str]  # of the blocks
    prefix: str  # before a block's number
    inside: dict[str, str]  # {} stands for an expert's number
    biased: tuple[str, ...] = ()  # those that may have a bias

    def plus(self, **inside: str) -> "Names":
        return replace(self, inside=self.inside | inside)


PROJECTIONS = {"attn_q": "self_attn.q_proj", "attn_k": "self_attn.k_proj", "attn_v": "self_attn.v_proj"}
GATED = {"ffn_gate": "mlp.gate_proj", "ffn_up": "mlp.up_proj", "ffn_down": "mlp.down_proj"}
HEAD_NORMS = {"attn_q_norm": "self_attn.q_norm", "attn_k_norm": "self_attn.k_norm"}
EXPERTS = {f"{part}_exps": name.replace("mlp.", "mlp.experts.{}.") for part, name in GATED.items()}
EXPERTS["ffn_gate_inp"] = "mlp.gate"
ATTENTION = (*PROJECTIONS, "attn_output")
LAYER_NORMED = ("output_norm", "attn_norm", "attn_qkv", "attn_output", "ffn_norm", "ffn_up", "ffn_down")

_DECODER = Names(
    {"token_embd": "model.embed_tokens", "output_norm": "model.norm", "output": "lm_head"},
    "model.layers",
    {"attn_norm": "input_layernorm", "attn_output": "self_attn.o_proj", "ffn_norm": "post_attention_layernorm"},
)
_DENSE = _DECODER.plus(**PROJECTIONS, **GATED)

LLAMA = replace(_DENSE, biased=(*ATTENTION, *GATED))
MIXTRAL = _DECODER.plus(
    **PROJECTIONS,
    ffn_gate_inp="block_sparse_moe.gate",
    ffn_gate_exps="block_sparse_moe.experts.{}.w1",
    ffn_down_exps="block_sparse_moe.experts.{}.w2",
    ffn_up_exps="block_sparse_moe.experts.{}.w3",
)
QWEN2 = replace(_DENSE, biased=tuple(PROJECTIONS))
QWEN3 = _DENSE.plus(**HEAD_NORMS)
QWEN3_MOE = OLMOE = _DECODER.plus(**PROJECTIONS, **HEAD_NORMS, **EXPERTS)
QWEN2_MOE = replace(
    _DECODER.plus(
        **PROJECTIONS,
        **EXPERTS,
        **{f"{part}_shexp": name.replace("mlp.", "mlp.shared_expert.") for part, name in GATED.items()},
        ffn_gate_inp_shexp="mlp.shared_expert_gate",
    ),
    biased=tuple(PROJECTIONS),
)
GEMMA = _DENSE
GEMMA2 = _DENSE.plus(
    post_attention_norm="post_attention_layernorm",
    ffn_norm="pre_feedforward_layernorm",
    post_ffw_norm="post_feedforward_layernorm",
)
GEMMA3 = GEMMA2.plus(**HEAD_NORMS)
PHI2 = Names(
    _DECODER.outside | {"output_norm": "model.final_layernorm"},
    "model.layers",
    {
        **PROJECTIONS,
        "attn_norm": "input_layernorm",
        "attn_output": "self_attn.dense",
        "ffn_up": "mlp.fc1",
        "ffn_down": "mlp.fc2",
    },
    (*LAYER_NORMED, *PROJECTIONS, "output"),
)
STARCODER2 = replace(
    _DECODER.plus(**PROJECTIONS, ffn_up="mlp.c_fc", ffn_down="mlp.c_proj"), biased=(*LAYER_NORMED, *PROJECTIONS)
)
PHI3 = _DECODER.plus(attn_qkv="self_attn.qkv_proj", ffn_up="mlp.gate_up_proj", ffn_down="mlp.down_proj")
GPT2 = Names(
    {
        "token_embd": "transformer.wte",
        "position_embd": "transformer.wpe",
        "output_norm": "transformer.ln_f",
        "output": "lm_head",
    },
    "transformer.h",
    {
        "attn_norm": "ln_1",
        "attn_qkv": "attn.c_attn",
        "attn_output": "attn.c_proj",
        "ffn_norm": "ln_2",
        "ffn_up": "mlp.c_fc",
        "ffn_down": "mlp.c_proj",
    },
    LAYER_NORMED,
)
GPT_NEOX = Names(
    {"token_embd": "gpt_neox.embed_in", "output_norm": "gpt_neox.final_layer_norm", "output": "embed_out"},
    "gpt_neox.layers",
    {
        "attn_norm": "input_layernorm",
        "attn_qkv": "attention.query_key_value",
        "attn_output": "attention.dense",
        "ffn_norm": "post_attention_layernorm",
        "ffn_up": "mlp.dense_h_to_4h",
        "ffn_down": "mlp.dense_4h_to_h",
    },
    LAYER_NORMED,
)
LFM2 = Names(
    {"token_embd": "model.embed_tokens", "token_embd_norm": "model.embedding_norm", "output": "lm_head"},
    "model.layers",
    {
        **PROJECTIONS,
        "attn_norm": "operator_norm",
        "attn_output": "self_attn.out_proj",
        "attn_q_norm": "self_attn.q_layernorm",
        "attn_k_norm": "self_attn.k_layernorm",
        "shortconv.conv": "conv.conv",
        "shortconv.in_proj": "conv.in_proj",
        "shortconv.out_proj": "conv.out_proj",
        "ffn_norm": "ffn_norm",
        "ffn_gate": "feed_forward.w1",
        "ffn_down": "feed_forward.w2",
        "ffn_up": "feed_forward.w3",
    },
)
