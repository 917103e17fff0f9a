"""What every format's reader offers: named tensors, read one at a time."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor

    from innerproduct.formats.lora.reader import AdapterWeights

ALL = slice(None)
FLOAT16_STEP = 2**-24  # between the smallest float16 numbers, in which most formats hold their scales


@dataclass(frozen=True)
class Grid:
    """How far a sound quantiser moves the values `a` to give `b`. In each tile, max|b − a| ≤ bound · max|a| + floor."""

    bits: float  # of one code
    tile: tuple[int, int]  # rows and columns, on the last two axes of what `read` gives; the last may be cut short
    bound: float  # with its margin
    usual: float  # what most tiles stay under. It is less than `bound` only where the quantiser was calibrated
    floor: float = 0.0  # for values so small that their scale underflows
    compensated: bool = False  # a value need not go to its nearest level, nor share its scale with its neighbours


@dataclass(frozen=True)
class Stored:
    """How one tensor lies in its file."""

    shape: tuple[int, ...]  # of the values that `read` gives
    format: str  # a dtype's name, or such as "Q4_K" or "gptq-4"
    size: int  # in bytes, with any scales and zero points
    grid: Grid | None = None  # None where the values are plain numbers

    @property
    def bits(self) -> float | None:
        return self.grid.bits if self.grid else None


@dataclass(frozen=True)
class Blocks:
    """How the weights that give one output number were quantised: in runs, each with a scale of its own."""

    length: int
    scales: list[float]
    members: list[int] | None = None  # for each weight, which scale is its own; None where the runs lie in order
    rows: int = 1  # how many rows share each scale


@dataclass(frozen=True)
class Contradiction:
    """The tensor can be read here, but a runtime that trusts the checkpoint's settings would fail or misread it."""

    tensor: str
    how: str  # a clause, ready to print


class Weights(ABC):
    """Names and layouts are those of a checkpoint that transformers would load, whatever the files call them."""

    tensors: Mapping[str, Stored]  # also those that transformers has no place for
    runtime_tensors: Mapping[str, Stored] = {}  # with these a runtime rounds activations and the KV cache
    recipe: str | None = None  # the quantiser's own name for its mix of types, such as Q4_K_M
    adapter: "AdapterWeights | None" = None

    @abstractmethod
    def read(self, name: str, rows: slice = ALL) -> "Tensor":
        """Plain values in their stored dtype, and quantised ones in float32. The caller must not change them.

        `rows` is a stretch of the first axis, without a step.
        """

    def blocks(self, name: str, output: int) -> Blocks | None:
        """None where the matrix is not quantised. In a stack of experts, `output` is expert * outputs + row."""
        return None

    @property
    def contradictions(self) -> Sequence[Contradiction]:
        return []


def cut(values: "Tensor", rows: slice) -> "Tensor":
    """A single number has no axis to cut."""
    return values if rows == ALL else values[rows]
