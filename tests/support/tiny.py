"""Tiny models with seeded random weights."""

import functools

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

TEXT = (
    "The capital of France is Paris. The capital of Spain is big large bag doctor physician doctrine king Mike Michael "
    "Robert Dick Richard Liz Elizabeth Bob Bill William Tom Thomas Jim James I put my money in the bank "
    "He opened an account at the bank We fished from the river bank The boat drifted toward the bank"
)
BASE = {
    "vocab_size": 512,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 64,
    "initializer_range": 0.15,
    "bos_token_id": 0,
    "eos_token_id": 1,
    "pad_token_id": None,
}
EXPERTS = {"num_experts_per_tok": 2, "moe_intermediate_size": 40}
MAMBA = {"mamba_d_state": 4, "mamba_d_conv": 3}
FAMILIES = {
    "lfm2": {"layer_types": ["conv", "full_attention"], "block_auto_adjust_ff_dim": False},
    "llama": {},
    "mistral": {"sliding_window": 4},
    "qwen2": {},
    "qwen3": {"head_dim": 8},
    "qwen3_moe": {"head_dim": 8, "num_experts": 8, **EXPERTS},
    "qwen3_next": {
        **{"head_dim": 16, "num_experts": 4, "shared_expert_intermediate_size": 56, **EXPERTS},
        **{"layer_types": ["linear_attention", "full_attention"], "linear_key_head_dim": 8, "linear_value_head_dim": 8},
        **{"linear_num_key_heads": 2, "linear_num_value_heads": 4},
    },
    "gemma2": {"head_dim": 12, "final_logit_softcapping": 2.0, "sliding_window": 4},
    "gemma3_text": {"head_dim": 8, "sliding_window": 4, "layer_types": ["sliding_attention", "full_attention"]},
    "gpt2": {"intermediate_size": None, "num_key_value_heads": None},
    "gpt_neox": {"num_key_value_heads": None},
    "gptj": {"intermediate_size": None, "num_key_value_heads": None, "rotary_dim": 4},
    "opt": {"intermediate_size": None, "num_key_value_heads": None, "ffn_dim": 48, "word_embed_proj_dim": 24},
    "bloom": {"intermediate_size": None, "num_key_value_heads": None, "max_position_embeddings": None},
    "falcon": {"intermediate_size": None, "num_key_value_heads": None},
    "phi": {},
    "phi3": {},
    "olmo2": {},
    "granite": {"logits_scaling": 4.0, "embedding_multiplier": 3.0},
    "cohere": {"logit_scale": 0.25},
    "mixtral": {"num_local_experts": 8, "num_experts_per_tok": 2},
    "gpt_oss": {"head_dim": 8, "num_local_experts": 4, "num_experts_per_tok": 2, "intermediate_size": 32},
    "deepseek_v3": {
        **{"num_key_value_heads": 4, "q_lora_rank": 12, "kv_lora_rank": 20, "qk_rope_head_dim": 4, **EXPERTS},
        **{"qk_nope_head_dim": 6, "v_head_dim": 10, "n_routed_experts": 8, "n_group": 2, "topk_group": 1},
        "first_k_dense_replace": 1,
    },
    "mamba": {"intermediate_size": None, "num_attention_heads": None, "num_key_value_heads": None, "state_size": 4},
    "jamba": {
        **{"num_experts": 4, "num_experts_per_tok": 2, "attn_layer_period": 2, "attn_layer_offset": 1, **MAMBA},
        "use_mamba_kernels": False,
    },
    "falcon_h1": {"mamba_d_ssm": 48, "mamba_n_heads": 4, "mamba_chunk_size": 4, "lm_head_multiplier": 0.5, **MAMBA},
}


@functools.cache
def _trained(bos):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=500, special_tokens=["<s>", "</s>"], initial_alphabet=alphabet)
    tokenizer.train_from_iterator([TEXT], trainer)
    if bos:
        tokenizer.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 0)])
    return tokenizer.to_str()


def tokenizer(bos=False):
    """Byte-level, with each word of the default inputs as one token, and no pad token."""
    backend = Tokenizer.from_str(_trained(bos))
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, bos_token="<s>", eos_token="</s>")


def config(family="llama", **changes):
    settings = {**BASE, **FAMILIES.get(family, {}), **changes}
    kept = {key: value for key, value in settings.items() if value is not None or key == "pad_token_id"}
    return transformers.AutoConfig.for_model(family, **kept)


@torch.no_grad()
def module(family="llama", seed=0, **changes):
    torch.manual_seed(seed)
    model = transformers.AutoModelForCausalLM.from_config(config(family, **changes))
    # Fresh biases are 0 and fresh gains 1, which would hide a check that forgot them.
    for parameter in model.parameters():
        parameter += 0.1 * torch.randn_like(parameter)
    return model.eval()


def save(folder, model=None, bos=False, **options):
    transformers.logging.disable_progress_bar()
    (model or module()).save_pretrained(folder, **options)
    tokenizer(bos).save_pretrained(folder)
    return folder
