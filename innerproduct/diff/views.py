"""Weights that are made from other Weights as they are read."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from innerproduct.diff.names import PIECE
from innerproduct.formats.protocol import Stored, Weights

Entry = tuple[Stored, Callable[[], Tensor]]


class View:
    def __init__(self, entries: Mapping[str, Entry]) -> None:
        self.entries = dict(entries)
        self.tensors = {name: stored for name, (stored, _) in entries.items()}

    def read(self, name: str) -> Tensor:
        return self.entries[name][1]()

    def blocks(self, name: str, output: int) -> None:
        return None


def entries_of(weights: Weights) -> dict[str, Entry]:
    return {name: (stored, partial(weights.read, name)) for name, stored in weights.tensors.items()}


def part_of_entry(entry: Entry, rows: int | slice) -> Entry:
    stored, read = entry
    shape = stored.shape[1:] if isinstance(rows, int) else (rows.stop - rows.start, *stored.shape[1:])
    size = stored.size * math.prod(shape) // math.prod(stored.shape)
    return replace(stored, shape=shape, size=size), lambda: read()[rows]


def joined(entries: list[Entry], join: Callable[[list[Tensor]], Tensor]) -> Entry:
    shape = join([torch.empty(stored.shape, device="meta") for stored, _ in entries]).shape
    stored = replace(entries[0][0], shape=tuple(shape), size=sum(stored.size for stored, _ in entries))
    return stored, lambda: join([read() for _, read in entries])


def remembering(weights: View) -> View:
    """The last tensor is kept, since it is asked for again: whole, and then piece by piece."""
    last: dict[str, Tensor] = {}

    def read(name: str) -> Tensor:
        if name not in last:
            last.clear()
            last[name] = weights.read(name)
        return last[name]

    return View({name: (stored, partial(read, name)) for name, stored in weights.tensors.items()})


def unstacked(weights: View) -> View:
    """Each expert of a stack is a matrix of its own, so that a fault in one is not lost among the others."""
    pieces: dict[str, Entry] = {}
    for name, entry in weights.entries.items():
        shape = entry[0].shape
        if len(shape) == 3 and min(shape[1:]) >= 8 and shape[0] > 0:
            pieces |= {f"{name}[{index}]": part_of_entry(entry, index) for index in range(shape[0])}
        else:
            pieces[name] = entry
    return View(pieces)


def restacked(pieces: Mapping[str, Entry]) -> View:
    stacks: dict[str, dict[int, Entry]] = {}
    for name, entry in pieces.items():
        if found := PIECE.fullmatch(name):
            stacks.setdefault(found[1], {})[int(found[2])] = entry
    whole = {name: joined([stack[index] for index in sorted(stack)], torch.stack) for name, stack in stacks.items()}
    return View({name: entry for name, entry in pieces.items() if not PIECE.fullmatch(name)} | whole)
