"""One quantised matrix, which a checkpoint holds as several tensors: codes, scales and perhaps zero points."""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection

import torch
from torch import Tensor

from innerproduct.formats.packed.header import Packing
from innerproduct.formats.protocol import Blocks, Weights

WIDE_FLOATS = ("float16", "bfloat16", "float32", "float64")


class Unreadable(Exception):
    """The tensor `name` is not what its format needs. The reader adds the file's name."""

    def __init__(self, name: str, how: str) -> None:
        super().__init__(f"{name} {how}")
        self.name = name


class Matrix(ABC):
    """Making one checks the shapes of its parts against each other, so `values` never meets an absurd size."""

    name: str  # of the tensor that it stands for
    shape: tuple[int, ...]
    format: str
    bits: int
    from_layer = False  # true where its maker stores every layer [out, in], GPT-2's Conv1D too

    def __init__(self, stored: Weights, packing: Packing, first: str) -> None:
        self.stored, self.packing, self.first = stored, packing, first
        self.layer = first.rpartition(".")[0]
        self.parts = {first}
        self.describe()

    @staticmethod
    @abstractmethod
    def begins(name: str, stored: Weights) -> bool:
        """Whether this tensor holds the codes of such a matrix."""

    @abstractmethod
    def describe(self) -> None:
        """Set the name, shape, format and bits, and claim the other parts."""

    @abstractmethod
    def values(self) -> Tensor:
        """In float32."""

    @abstractmethod
    def blocks(self, output: int) -> Blocks: ...

    def claim(
        self, name: str, *shapes: tuple[int, ...], dtypes: Collection[str] = (), dims: int = 0
    ) -> tuple[int, ...]:
        """Take a tensor as a part of this matrix, if it has one of these shapes and dtypes. Gives its shape."""
        if name not in self.stored.tensors:
            raise Unreadable(self.first, f"has no {name} beside it")
        found = self.stored.tensors[name]
        if shapes and found.shape not in shapes:
            raise Unreadable(name, f"is {list(found.shape)}, where the rest of its matrix needs {list(shapes[0])}")
        if not math.prod(found.shape) or (dims and len(found.shape) != dims):
            raise Unreadable(name, f"is {list(found.shape)}, which is no shape for it")
        if dtypes and found.format not in dtypes:
            raise Unreadable(name, f"is {found.format}, not {' or '.join(dtypes)}")
        self.parts.add(name)
        return found.shape


def unpack(words: Tensor, bits: int) -> Tensor:
    """[..., n] of int32 → [..., n · 32 / bits] of uint8. The codes follow each other from the lowest bit on."""
    octets = words.contiguous().view(torch.uint8)
    if 8 % bits == 0:
        return torch.stack([octets >> shift & 2**bits - 1 for shift in range(0, 8, bits)], -1).flatten(-2)
    # Eight codes fill `bits` bytes exactly, though some of them straddle two.
    runs = octets.unflatten(-1, (-1, bits)).long()
    joined = sum((runs[..., place] << 8 * place for place in range(1, bits)), runs[..., 0])
    return torch.stack([(joined >> bits * place & 2**bits - 1).byte() for place in range(8)], -1).flatten(-2)


def scattered(groups: Tensor, scales: Tensor) -> Blocks:
    """The blocks of a row whose weight i has the scale `scales[groups[i]]`."""
    length = int(groups.bincount().max())
    in_order = torch.equal(groups.long(), torch.arange(len(groups)) // length)
    return Blocks(length, scales.float().tolist(), None if in_order else groups.tolist())


def power_of_two(exponents: Tensor) -> Tensor:
    """Scales in the 8-bit form that has an exponent and nothing else."""
    return exponents.view(torch.float8_e8m0fnu).float()
