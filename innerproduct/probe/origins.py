"""Where a tensor's numbers came from: a parameter, the tokens, or neither. Views share their storage's."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor


@dataclass(frozen=True)
class Origin:
    live: bool = False  # depends on the tokens
    repeats: int = 1
    parameter: str | None = None
    offset: int = 0  # from the parameter's first number
    turned: bool = False  # laid out in memory as the parameter's transpose
    gathered: bool = False  # matrices picked from a stack by a router
    rows_of: str | None = None  # the parameter that live ids picked these rows from, such as the experts' biases
    blank: bool = False  # nothing but zeros, which only took their dtype and device from another tensor


CONSTANT, LIVE = Origin(), Origin(live=True)


def is_turned(tensor: Tensor) -> bool:
    return tensor.ndim >= 2 and 0 < tensor.stride(-2) < tensor.stride(-1)


def broadcast_factor(tensor: Tensor) -> int:
    return math.prod(size for size, stride in zip(tensor.shape, tensor.stride(), strict=True) if stride == 0) or 1


def storage_of(tensor: Tensor) -> int:
    return tensor.untyped_storage()._cdata


def name_storage(tensor: Tensor, parameter: str) -> None:
    """For a parameter that is read during the pass, so that its storage is not known beforehand."""
    vars(tensor.untyped_storage())["parameter"] = parameter


class Origins:
    def __init__(self, model: torch.nn.Module) -> None:
        self.parameters = dict(model.named_parameters())
        self._derived: dict[int, Origin] = {}
        # Parameters that are mapped from one file can share a storage.
        self._stored: dict[int, list[tuple[int, int, str]]] = {}
        for name, parameter in self.parameters.items():
            start = int(parameter.storage_offset()) * parameter.element_size()
            self._stored.setdefault(storage_of(parameter), []).append((start, start + parameter.nbytes, name))

    def of(self, tensor: Tensor) -> Origin:
        if named := vars(tensor.untyped_storage()).get("parameter"):
            return Origin(parameter=named, offset=int(tensor.storage_offset()))
        storage = storage_of(tensor)
        position = tensor.storage_offset() * tensor.element_size()
        for start, end, name in self._stored.get(storage, ()):
            if start <= position < end:
                offset = (position - start) // tensor.element_size()
                return Origin(parameter=name, offset=offset, turned=is_turned(self.parameters[name]))
        return self._derived.get(storage, CONSTANT)

    def mark(self, tensor: Tensor, origin: Origin) -> None:
        self._derived[storage_of(tensor)] = origin

    def derive(self, operator: str, operands: list[tuple[Tensor, Origin]], result: Tensor) -> Origin:
        """The origin of what an operator other than a product gave."""
        if operator == "new_zeros":
            return Origin(blank=True)
        live = [(tensor, origin) for tensor, origin in operands if origin.live]
        first, source = next(((tensor, origin) for tensor, origin in operands if origin.parameter), (result, CONSTANT))
        from_stack = operator in ("index", "index_select") and first is operands[0][0] and first.ndim >= 3
        if source.parameter and operator != "embedding" and (from_stack or not live):
            turned = source.turned ^ is_turned(first) ^ is_turned(result)
            return replace(source, turned=turned, gathered=source.gathered or bool(live))
        if not live:
            return CONSTANT
        if operator in ("index", "index_select") and source.parameter:
            return Origin(live=True, rows_of=source.parameter)
        repeats = math.gcd(*(origin.repeats * broadcast_factor(tensor) for tensor, origin in live))
        if operator == "repeat":
            repeats *= result.numel() // max(live[0][0].numel(), 1)
        return LIVE if repeats == 1 else Origin(live=True, repeats=repeats)
