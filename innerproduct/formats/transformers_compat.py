"""Every use of a name that transformers does not promise to keep. Importing this file fails if one is gone."""

import copy
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from operator import attrgetter
from typing import Any

import torch
from torch import Tensor

# Kernels from the Hub would be code that the config never allowed, and the tracer could not see into them.
os.environ.setdefault("USE_HUB_KERNELS", "0")

import transformers

from innerproduct.base.errors import UserError


def _named(module: str, name: str) -> Any:
    """Not by attribute from the package, which transformers replaces with a fresh one as it loads some modules."""
    try:
        return attrgetter(name)(import_module(f"transformers.{module}"))
    except (ImportError, AttributeError):
        raise _gone(f"{module}.{name}") from None


def _gone(name: str) -> UserError:
    return UserError(
        f"transformers {transformers.__version__} has no {name}, which innerproduct relies on. "
        "Install the release of transformers that innerproduct's pyproject.toml names."
    )


CAUSAL_CLASSES: Mapping[str, str] = _named("models.auto.modeling_auto", "MODEL_FOR_CAUSAL_LM_MAPPING_NAMES")
ACTIVATIONS = _named("activations", "ACT2FN")
bytes_to_unicode = _named("convert_slow_tokenizer", "bytes_to_unicode")
compile_chat_template = _named("utils.chat_template_utils", "_compile_jinja_template")
class_from_own_code = _named("dynamic_module_utils", "get_class_from_dynamic_module")
# The rules by which a checkpoint's tensors become a module's parameters.
conversion_rules = _named("modeling_utils", "get_model_conversion_mapping")
conversion_rules_of_family = _named("conversion_mapping", "get_checkpoint_conversion_mapping")
natural_order = _named("core_model_loading", "dot_natural_key")
rename = _named("core_model_loading", "rename_source_key")
Renaming, Converter = _named("core_model_loading", "WeightRenaming"), _named("core_model_loading", "WeightConverter")
_revert = _named("core_model_loading", "revert_weight_conversion")

for _method in ("add_tensor", "convert", "was_used"):
    _named("core_model_loading", f"WeightConverter.{_method}")
_named("modeling_utils", "PreTrainedModel._keys_to_ignore_on_load_missing")
if "_weight_conversions" not in (*_revert.__code__.co_consts, *_revert.__code__.co_names):
    raise _gone("_weight_conversions")  # it is only ever set here, which would fail in silence


def may_be_missing(module: Any) -> list[str]:
    """Patterns for the parameters that transformers does without."""
    return list(module._keys_to_ignore_on_load_missing or [])


def remember_rules(module: Any, rules: list[Any]) -> None:
    """`save_pretrained` undoes them."""
    module._weight_conversions = rules


def as_stored(module: Any, rules: list[Any], parameters: dict[str, Tensor]) -> dict[str, Tensor]:
    remember_rules(module := copy.copy(module), rules)
    return _revert(module, parameters)


@contextmanager
def without_conversion() -> Iterator[None]:
    """For tensors that are parameters already: a rule that keeps a name would be applied a second time."""
    loader: Any = import_module("transformers.modeling_utils")
    loader.get_model_conversion_mapping = lambda *_, **__: []
    try:
        yield
    finally:
        loader.get_model_conversion_mapping = conversion_rules


def dequantise_mxfp4(codes: Tensor, scales: Tensor) -> Tensor:
    """Looked up only now, as its module is slow to import and serves one family."""
    return _named("integrations.mxfp4", "convert_moe_packed_tensors")(codes, scales, dtype=torch.float32)
