"""Read an attention's weights as it runs, without changing how it runs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch.overrides import TorchFunctionMode

from innerproduct.probe.listener import FUSED_ATTENTION, named


class _Weights(TorchFunctionMode):
    def __init__(self, shape: torch.Size, read: Callable[[Tensor], object]) -> None:
        super().__init__()
        self.batch, self.length = shape
        self.read, self.found = read, False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, name = func(*args, **(kwargs or {})), getattr(func, "__name__", "")
        if not self.found and name == FUSED_ATTENTION:
            self._hand_on(_of_fused(**named("query key value attn_mask dropout_p is_causal scale", args, kwargs or {})))
        elif not self.found and name == "softmax" and result.ndim > 2 and result.shape[-2] == self.length:
            self._hand_on(result[..., : self.length])  # a further column is a sink's
        return result

    def _hand_on(self, weights: Tensor) -> None:
        self.found = True
        self.read(weights.reshape(self.batch, -1, self.length, self.length))


@contextmanager
def reading_pattern(attention: Module, shape: torch.Size, read: Callable[[Tensor], object]) -> Iterator[None]:
    """Calls are heard only while `attention` runs, since hearing them slows each one."""
    modes: list[_Weights] = []
    with (
        attention.register_forward_pre_hook(lambda *_: modes.append(_Weights(shape, read).__enter__())),
        attention.register_forward_hook(
            lambda *_: modes.pop().__exit__(None, None, None) if modes else None, prepend=True, always_call=True
        ),
    ):
        try:
            yield
        finally:  # Ctrl-C passes by even a hook that is always called
            while modes:
                modes.pop().__exit__(None, None, None)


def _of_fused(query: Tensor, key: Tensor, attn_mask: Tensor | None, is_causal: Any, scale: Any, **_: Any) -> Tensor:
    """The weights that a fused call keeps to itself: [batch, head, query, key]."""
    key = key.float().repeat_interleave(query.shape[-3] // key.shape[-3], -3)
    scores = (query.float() * (scale or query.shape[-1] ** -0.5)) @ key.mT
    if is_causal:
        scores += torch.full(scores.shape[-2:], -torch.inf, device=scores.device).triu(1)
    if attn_mask is not None:
        scores += torch.where(attn_mask, 0, -torch.inf) if attn_mask.dtype == torch.bool else attn_mask
    return scores.softmax(-1).to(query.dtype)
