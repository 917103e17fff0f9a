"""Put a module's weights in memory: all at once if they fit, or else each block's only while that block runs."""

import ctypes
import platform
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch.nn import Module, ModuleList, Parameter

from innerproduct.base.terminal import say
from innerproduct.probe.lazy_tensor import Cell, LazyTensor
from innerproduct.probe.turns import Turns
from innerproduct.sources import fit
from innerproduct.sources.source import Source

PROGRESS_SECONDS = 5
GLIBC = ctypes.CDLL("libc.so.6") if platform.libc_ver()[0] == "glibc" else None


def fill(module: Module, source: Source, room: int, held: int = 0) -> "Offload | None":
    """Read what fits in `room` bytes, the first blocks first, since some passes stop early. The rest is streamed."""
    blocks = [block for stack in sorted(_stacks(module), key=_bytes, reverse=True) for block in stack if _bytes(block)]
    inside = {id(parameter) for block in blocks for parameter in block.parameters()}
    outside = [tensor for tensor in (*module.parameters(), *module.buffers()) if id(tensor) not in inside]
    tables = sum(tensor.nbytes for tensor in outside)
    kept = fit.blocks_that_stay(tables, [*map(_bytes, blocks)], room, source.dtype, held)
    wanted = [*outside, *(parameter for block in blocks[:kept] for parameter in block.parameters())]
    # The largest first, while there is most room for a tensor's stored form beside its values.
    values: dict[int, torch.Tensor] = {}
    for tensor in sorted(wanted, key=torch.numel, reverse=True):
        if isinstance(tensor, LazyTensor) and id(tensor) not in values:
            real = tensor.cell.read() if tensor.cell.changed is None else tensor.cell.changed
            values[id(tensor)] = Parameter(real, requires_grad=False) if isinstance(tensor, Parameter) else real
    for slots, name, tensor in _slots(module):
        slots[name] = values.get(id(tensor), tensor)
    Cell.last_used = None
    if kept == len(blocks):
        return None
    say(
        f"{source.name}: its {_bytes(module) / 1e9:,.1f} GB of weights do not fit in memory with room to work, so "
        f"{len(blocks) - kept} of its {len(blocks)} blocks are read from disk in each pass."
    )
    return Offload(source.name, blocks, kept)


class Offload:
    def __init__(self, name: str, blocks: list[Module], kept: int) -> None:
        self.name = name
        self.numbers = {block: number for number, block in enumerate(blocks, start=1)}
        self.first = blocks[kept]
        self.passes = 0
        self.told = time.monotonic()
        self._turns = Turns()
        self._sharing = False
        self._present: Module | None = None
        self._lent: dict[Parameter, LazyTensor] = {}
        for block in blocks[kept:]:
            block.register_forward_pre_hook(self.enter, prepend=True)
            block.register_forward_hook(self.leave, always_call=True)

    def together(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        self._sharing = True
        try:
            return self._turns.take(function, items)
        finally:
            self._sharing, self._present, self._lent = False, None, {}

    def enter(self, block: Module, _: Any) -> None:
        self._turns.give_way()
        waiting = [slot for slot in _slots(block) if isinstance(slot[2], LazyTensor)]
        if self._present is not block:
            self._present, self._lent, Cell.last_used = block, {}, None
            give_back_memory()
            self._tell(block)
        for slots, name, unread in waiting:
            unread.cell.forget_if_put_back()
            slots[name] = real = unread.cell.lend()
            self._lent[real] = unread

    def leave(self, block: Module, *_: Any) -> None:
        for slots, name, real in _slots(block):
            if real in self._lent:
                slots[name] = unread = self._lent[real]
                unread.cell.keep_changes()  # a hook may have made some
        if not self._sharing:
            self._present, self._lent = None, {}

    def _tell(self, block: Module) -> None:
        self.passes += block is self.first
        if time.monotonic() - self.told >= PROGRESS_SECONDS:
            say(f"{self.name}: pass {self.passes}, reading block {self.numbers[block]} of {len(self.numbers)}")
            self.told = time.monotonic()


def give_back_memory() -> None:
    """Or glibc keeps freed weights with the process, wherever something small was put after them."""
    if GLIBC:
        GLIBC.malloc_trim(0)


def _stacks(module: Module) -> Iterator[ModuleList]:
    for child in module.children():
        yield from [child] if isinstance(child, ModuleList) else _stacks(child)


def _slots(module: Module) -> list[tuple[dict[str, Any], str, Any]]:
    places: list[dict[str, Any]] = [slots for part in module.modules() for slots in (part._parameters, part._buffers)]
    return [(slots, name, tensor) for slots in places for name, tensor in slots.items() if tensor is not None]


def _bytes(module: Module) -> int:
    return sum(parameter.nbytes for parameter in module.parameters())
