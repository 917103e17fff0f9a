"""Imported before the models' workers are forked, so that none of them pays for what all of them need."""

import innerproduct.pipeline.step_args
import innerproduct.probe.architecture
import innerproduct.probe.loading  # noqa: F401
from innerproduct.formats.transformers_compat import conversion_rules_of_family, transformers

# transformers imports each of these when it is first named.
CLASSES = (transformers.AutoModelForCausalLM, transformers.AutoTokenizer, transformers.PreTrainedTokenizerFast)
# The first call compiles the patterns of every family.
conversion_rules_of_family("llama")
