"""Tensor names without the parts that torch.compile, DDP, FSDP and PEFT add while they wrap a model."""

import re

from torch import Tensor

from innerproduct.formats.protocol import Blocks, Weights

ANYWHERE = re.compile(r"(?<![^.])(_orig_mod|_fsdp_wrapped_module|_checkpoint_wrapped_module|_forward_module)\.")
IN_FRONT = re.compile(r"^(module\.|base_model\.model\.)+")


def unwrap(name: str) -> str:
    return IN_FRONT.sub("", ANYWHERE.sub("", name))


class Unwrapped:
    def __init__(self, wrapped: Weights) -> None:
        self._wrapped = wrapped
        self._names: dict[str, str] = {}
        for name in wrapped.tensors:
            taken = unwrap(name) in wrapped.tensors or unwrap(name) in self._names
            self._names[name if taken else unwrap(name)] = name
        self.tensors = {name: wrapped.tensors[stored] for name, stored in self._names.items()}

    def read(self, name: str) -> Tensor:
        return self._wrapped.read(self._names[name])

    def blocks(self, name: str, output: int) -> Blocks | None:
        return self._wrapped.blocks(self._names[name], output)


def unwrapped(weights: Weights) -> Weights:
    return Unwrapped(weights) if any(unwrap(name) != name for name in weights.tensors) else weights
