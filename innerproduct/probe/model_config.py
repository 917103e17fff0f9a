"""A model's config as transformers reads it."""

from innerproduct.weights.skeleton import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES, read_config, transformers

__all__ = ["MODEL_FOR_CAUSAL_LM_MAPPING_NAMES", "read_config", "transformers"]
