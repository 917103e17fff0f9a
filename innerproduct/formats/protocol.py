"""What every kind of checkpoint offers: named tensors, read one at a time."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from torch import Tensor


@dataclass(frozen=True)
class Stored:
    """How one tensor lies in its file."""

    shape: tuple[int, ...]  # of the values that `read` gives
    format: str  # a dtype's name, or such as "Q4_K" or "gptq-4"
    size: int  # in bytes, with any scales and zero points
    bits: float | None = None  # of one quantised value's code; None where the values are plain numbers


@dataclass(frozen=True)
class Blocks:
    """How the weights that give one output number were quantised: in runs, each with a scale of its own."""

    length: int
    scales: list[float]
    members: list[int] | None = None  # for each weight, which scale is its own; None where the runs lie in order
    rows: int = 1  # how many rows share each scale


class Weights(Protocol):
    """Names and layouts are those of a checkpoint that transformers would load, whatever the files call them."""

    @property
    def tensors(self) -> Mapping[str, Stored]: ...

    def read(self, name: str) -> Tensor:
        """Plain values in their stored dtype, and quantised ones in float32. The caller must not change them."""
        ...

    def blocks(self, name: str, output: int) -> Blocks | None:
        """None where the matrix is not quantised. In a stack of experts, `output` is expert * outputs + row."""
        ...
