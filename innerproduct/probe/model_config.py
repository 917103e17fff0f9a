"""A model's config as transformers reads it."""

import os
from typing import Any

# Kernels from the Hub would be code that the config never allowed, and the tracer could not see into them.
os.environ.setdefault("USE_HUB_KERNELS", "0")

import transformers
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

from innerproduct.base.errors import UserError, describe, suggest
from innerproduct.base.files import read_json
from innerproduct.sources.source import Source


def read_config(source: Source) -> Any:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    settings = read_json(source.config_file)
    kind, own_code = settings["model_type"], "AutoModelForCausalLM" in (settings.get("auto_map") or {})
    if kind not in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES and not (own_code and source.trust_remote_code):
        if own_code:
            raise UserError("it needs its own Python code. Read that code, then set `trust_remote_code: true` for it.")
        if kind in transformers.CONFIG_MAPPING:
            raise UserError(f"its model_type {kind!r} is not a causal language model. Name a next-token model.")
        raise UserError(
            f"its model_type {kind!r} is unknown to transformers {transformers.__version__}. "
            f"{suggest(kind, MODEL_FOR_CAUSAL_LM_MAPPING_NAMES)} For a new family, upgrade transformers."
        )
    try:
        config = transformers.AutoConfig.from_pretrained(source.config_file, trust_remote_code=source.trust_remote_code)
    except Exception as error:
        raise UserError(f"its config.json is not valid ({describe(error)}). Mend the file.") from None
    if getattr(config, "is_encoder_decoder", False):
        raise UserError(f"it is an encoder-decoder ({kind}), not a causal language model. Name a decoder-only model.")
    return config
