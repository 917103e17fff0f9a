"""The layer of a model that a checkpoint's tensor belongs to."""

from contextlib import suppress
from typing import Any

from transformers.pytorch_utils import Conv1D


def layer_named(skeleton: Any, name: str) -> Any:
    """None where there is none of that name, with or without the model's prefix."""
    for module in (skeleton, skeleton.base_model):
        with suppress(AttributeError):
            return module.get_submodule(name)
    return None


def is_in_out(skeleton: Any, name: str) -> bool:
    """Whether the layer holds its matrix [in, out], as GPT-2's do."""
    return isinstance(layer_named(skeleton, name), Conv1D)
