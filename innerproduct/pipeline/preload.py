"""Imported before the models' workers are forked, so that none of them pays for what all of them need."""

import importlib

import innerproduct.pipeline.step_args
import innerproduct.probe.architecture
import innerproduct.probe.loading  # noqa: F401
from innerproduct.formats.skeleton import transformers

# transformers imports each of these when it is first named.
CLASSES = (transformers.AutoModelForCausalLM, transformers.AutoTokenizer, transformers.PreTrainedTokenizerFast)
# The first call compiles the patterns of every family.
importlib.import_module("transformers.conversion_mapping").get_checkpoint_conversion_mapping("llama")
