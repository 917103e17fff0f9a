"""One quantised matrix, which a checkpoint holds as several tensors: codes, scales and perhaps zero points."""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from typing import Generic, TypeVar

import torch
from torch import Tensor

from innerproduct.formats.protocol import Blocks, Grid, Weights
from innerproduct.formats.quant_method import QuantMethod

WIDE_FLOATS = ("float16", "bfloat16", "float32", "float64")
Method = TypeVar("Method", bound=QuantMethod)


class Misfit(Exception):
    """The stored tensor `part` is not what its format needs. The reader adds the file's name."""

    def __init__(self, part: str, how: str, lacks_part: bool = False) -> None:
        super().__init__(f"{part} {how}")
        self.part, self.lacks_part = part, lacks_part


class QuantMatrix(ABC, Generic[Method]):
    """Making one checks the shapes of its parts against each other, so `values` never meets an absurd size."""

    name: str  # of the tensor that it stands for
    shape: tuple[int, ...]
    format: str
    grid: Grid
    out_in = False  # true where its maker stores every layer [out, in], GPT-2's Conv1D too

    def __init__(self, stored: Weights, method: Method, codes: str) -> None:
        self.stored, self.method, self.codes = stored, method, codes
        self.layer = codes.rpartition(".")[0]
        self.parts = {codes}
        self.describe()

    @staticmethod
    @abstractmethod
    def begins(name: str, stored: Weights) -> bool:
        """Whether this tensor holds the codes of such a matrix."""

    @abstractmethod
    def describe(self) -> None:
        """Set the name, shape, format and grid, and claim the other parts."""

    @abstractmethod
    def values(self, rows: slice) -> Tensor:
        """In float32. `rows` has a start and a stop, and is not empty."""

    @abstractmethod
    def blocks(self, output: int) -> Blocks: ...

    def contradictions(self) -> Iterator[str]:
        """Each way in which the config tells a runtime something else of this matrix, to follow the layer's name."""
        return iter(())

    def claim(
        self, name: str, *shapes: tuple[int, ...], dtypes: Collection[str] = (), dims: int = 0
    ) -> tuple[int, ...]:
        """Take a tensor as a part of this matrix, if it has one of these shapes and dtypes. Gives its shape."""
        if name not in self.stored.tensors:
            raise Misfit(self.codes, f"has no {name} beside it", lacks_part=True)
        found = self.stored.tensors[name]
        if shapes and found.shape not in shapes:
            raise Misfit(name, f"is {list(found.shape)}, where the rest of its matrix needs {list(shapes[0])}")
        if not math.prod(found.shape) or (dims and len(found.shape) != dims):
            raise Misfit(name, f"is {list(found.shape)}, which is no shape for it")
        if dtypes and found.format not in dtypes:
            raise Misfit(name, f"is {found.format}, not {' or '.join(dtypes)}")
        self.parts.add(name)
        return found.shape

    def has(self, ending: str) -> bool:
        return f"{self.layer}.{ending}" in self.stored.tensors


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
