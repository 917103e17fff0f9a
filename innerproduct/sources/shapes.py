"""Whether two configs describe the same shapes, judged without building either."""

import re

from innerproduct.formats.container import ModelConfig

# These change values, training or bookkeeping, and no shape or count of operations.
NO_SHAPE = re.compile(
    r"(^|_)(token|tokens?_ids?|token_index|dropout|pdrop|eps|epsilon|dtype|cache|init|initializer|act|activation"
    r"|rope|theta|scaling|scale|scalar|softcapping|version|loss|coef|noise|tp|window|sliding)(_|$)"
    r"|^_|^(architectures|auto_map|(quantization|compression)_config|id2label|label2id|task_specific_params)$"
)
ALWAYS_SHAPE = ("conv_L_cache", "qk_rope_head_dim", "num_experts_per_token")
# The first name of a pair gives way to the second, where a config has both.
ALIASES = {"intermediate_size": "block_ff_dim", "tie_word_embeddings": "tie_embedding"}
ALIASES |= {"num_local_experts": "num_experts"}
REQUIRED = {"model_type", "vocab_size", "hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads"}


def shape_settings(settings: ModelConfig) -> ModelConfig:
    """The settings of the text part that may decide a shape, with those that are often left out filled in."""
    text = settings.get("text_config") or settings
    kept = {
        key: value
        for key, value in text.items()
        if value is not None and not isinstance(value, dict) and (key in ALWAYS_SHAPE or not NO_SHAPE.search(key))
    }
    kept |= {name: kept.pop(other) for name, other in ALIASES.items() if other in kept}
    if any(re.search("rope|rotary", key) for key in text):
        kept.pop("max_position_embeddings", None)  # there is no table of positions
    width, heads = kept.get("hidden_size"), kept.get("num_attention_heads")
    if isinstance(width, int) and isinstance(heads, int) and heads > 0:
        kept = {"head_dim": width // heads, "num_key_value_heads": heads} | kept
    if "qk_rope_head_dim" in kept:
        kept.pop("head_dim", None)  # latent attention has sizes of its own, and transformers overwrites this one
    return dict(sorted(({"tie_word_embeddings": True} | kept).items()))


def same_shapes(first: ModelConfig, second: ModelConfig) -> bool:
    """Of two results of `shape_settings`. A key in only one is passed over, unless it is a main size or a bias."""
    lone = {key: (first | second)[key] for key in first.keys() ^ second.keys()}
    if any(key in REQUIRED or (key.endswith("bias") and value) for key, value in lone.items()):
        return False
    return bool(first) and all(first[key] == second[key] for key in first.keys() & second.keys())
