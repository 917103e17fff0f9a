"""Imported before the models' workers are forked, so that none of them pays for an import."""

import innerproduct.base.tables
import innerproduct.pipeline.supplies
import innerproduct.probe.architecture
import innerproduct.probe.loading  # noqa: F401
from innerproduct.weights.skeleton import transformers

# transformers imports each of these when it is first named.
CLASSES = (transformers.AutoModelForCausalLM, transformers.AutoTokenizer, transformers.PreTrainedTokenizerFast)
