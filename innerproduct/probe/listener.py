"""Hear a model's calls as its code writes them. Unlike the tracer's operators, they are the same on every device."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook
from torch.overrides import TorchFunctionMode

from innerproduct.probe.structure import FEED_FORWARD, Anatomy

COPIES = {"to", "float", "half", "bfloat16", "double", "type", "type_as", "contiguous", "clone", "reshape", "flatten"}
PRODUCTS = {"matmul", "bmm", "baddbmm"}
IDLE = {"get", "size", "dim", "view", "transpose", "unsqueeze", "expand"}  # they make no new numbers
FUSED_ATTENTION = "scaled_dot_product_attention"
Then = Callable[[Any], None] | None


class Place:
    """Where the pass has got to."""

    def __init__(self, anatomy: Anatomy) -> None:
        self.anatomy = anatomy
        self.numbers = {block: number for number, block in anatomy.blocks.items()}
        self.running: list[tuple[str, Module]] = []
        self.calls: Counter[Module] = Counter()
        self.block: int | None = None
        self.past_blocks = False
        self.mixing = False  # whether the block's latest child with weights mixes tokens
        self._depth = anatomy.stack.count(".") + 3
        self._mixers = {
            self._child(product.module): anatomy.part_of(product) != FEED_FORWARD for product in anatomy.weights
        }

    def _child(self, name: str) -> tuple[str, ...]:
        """The name as far as the block's child."""
        return tuple(name.split(".")[: self._depth])

    def enter(self, name: str, module: Module) -> None:
        self.running.append((name, module))
        self.calls[module] += 1
        self.block = self.numbers.get(module, self.block)
        self.mixing = self._mixers.get(self._child(name), self.mixing)

    def leave(self) -> None:
        if self.running.pop()[1] in self.numbers:
            self.past_blocks, self.block = self.block == max(self.anatomy.blocks), None


class Listener:
    def enter_ending(self, module: Module, x: Tensor | None) -> None:
        """A module starts, after the last block. `x` is its first argument."""

    def leave(self, module: Module, x: Tensor | None, y: Tensor | None) -> None:
        """A module has finished. `y` is its first result."""

    def call(self, name: str, arguments: Sequence[Any], keywords: dict[str, Any]) -> Then:
        """A function is about to run, perhaps in place. What this returns is then given the result."""
        return None


class _Calls(TorchFunctionMode):
    def __init__(self, listeners: Sequence[Listener]) -> None:
        super().__init__()
        self.listeners = listeners

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", "").strip("_"), kwargs or {}
        if name in IDLE:
            return func(*args, **kwargs)
        waiting = [listener.call(name, args, kwargs) for listener in self.listeners]
        result = func(*args, **kwargs)
        for then in filter(None, waiting):
            then(result)
        return result


@contextmanager
def listening(model: Module, place: Place, listeners: Sequence[Listener]) -> Iterator[None]:
    names = {module: name for name, module in model.named_modules()}

    def enter(module: Module, arguments: Any) -> None:
        place.enter(names.get(module, ""), module)
        if place.past_blocks:
            with torch._C.DisableTorchFunction():
                for listener in listeners:
                    listener.enter_ending(module, first_tensor(arguments))

    def leave(module: Module, arguments: Any, output: Any) -> None:
        x, y = first_tensor(arguments), first_tensor(output)
        with torch._C.DisableTorchFunction():
            for listener in listeners:
                listener.leave(module, x, y)
        place.leave()

    with register_module_forward_pre_hook(enter), register_module_forward_hook(leave), _Calls(listeners):
        yield


def first_tensor(values: Any) -> Tensor | None:
    first = values[0] if isinstance(values, tuple | list) and values else values
    return first if isinstance(first, Tensor) else None


def named(names: str, arguments: Sequence[Any], keywords: dict[str, Any]) -> dict[str, Any]:
    """A call's arguments by name, however they were passed."""
    given = iter(arguments)
    return {name: keywords[name] if name in keywords else next(given, None) for name in names.split()}


def precise(tensor: Tensor) -> Tensor:
    return tensor.cpu().double()
