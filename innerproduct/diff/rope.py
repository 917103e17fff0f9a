"""Rope can be spelt in many ways, so two models' frequencies are compared, and not their settings."""

from contextlib import suppress
from typing import Any

import torch
from torch import Tensor

from innerproduct.diff.trials import UNFIT
from innerproduct.sources.fit import context_length


def same_rope(a: Any, b: Any) -> bool | None:
    """None where a model does not show them."""
    first, second = _rope(a), _rope(b)
    if not first or len(first) != len(second):
        return None
    return all(x.shape == y.shape and torch.allclose(x, y, 1e-5, 0) for x, y in zip(first, second, strict=True))


def _rope(skeleton: Any) -> list[Tensor]:
    """The cosines' scale and the frequencies, at the start of a text and at the end of twice the context."""
    found = []
    for module in (one for one in skeleton.modules() if "RotaryEmbedding" in type(one).__name__):
        with suppress(*UNFIT, AttributeError):
            rotary = type(module)(module.config)
            for position in (1, 2 * (context_length(module.config.to_dict()) or 1)):
                with suppress(*UNFIT, KeyError):  # some also want to know the kind of block, and none of those adapts
                    rotary(torch.zeros(1), torch.tensor([[position]]))
                scales = [value for key, value in sorted(vars(rotary).items()) if key.endswith("attention_scaling")]
                tables = [one for key, one in sorted(rotary.named_buffers()) if "original" not in key]
                found.append(torch.cat([torch.tensor(scales, dtype=torch.float32), *tables]))
    return found
