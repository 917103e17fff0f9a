"""8-bit floats, with one scale for the matrix, for each row, or for each tile of rows and columns."""

import math

import torch
from torch import Tensor

from innerproduct.formats.packed.matrix import WIDE_FLOATS, Matrix, power_of_two
from innerproduct.formats.protocol import Blocks, Weights

CODES = ("float8_e4m3fn", "float8_e5m2")


def _scale_of(name: str, stored: Weights) -> str | None:
    """Despite its name, `_scale_inv` multiplies too."""
    endings = ["_scale_inv", "_scale"] if name.endswith(".weight") else ["_scale_inv"]
    return next((name + ending for ending in endings if name + ending in stored.tensors), None)


class Fp8(Matrix):
    format, bits = "fp8", 8

    @staticmethod
    def begins(name: str, stored: Weights) -> bool:
        return _scale_of(name, stored) is not None and len(stored.tensors[name].shape) >= 2

    def describe(self) -> None:
        self.name, self.shape = self.first, self.claim(self.first, dtypes=CODES)
        *stack, rows, columns = self.shape  # experts may be stacked
        tiles: dict[tuple[int, ...], tuple[int, int]] = {}  # by the shape of the scales
        if block := self.packing.get("weight_block_size"):
            tile = min(block[0], rows), min(block[1], columns)
            tiles[*stack, math.ceil(rows / tile[0]), math.ceil(columns / tile[1])] = tile
        for shape in [(*stack, rows, 1), (*stack, rows)]:
            tiles.setdefault(shape, (1, columns))
        for shape in [(*stack, 1, 1), (*stack, 1), (*stack,)]:
            tiles.setdefault(shape, (rows, columns))
        self.scale = _scale_of(self.first, self.stored) or ""
        self.tile = tiles[self.claim(self.scale, *tiles, dtypes=(*WIDE_FLOATS, "uint8", "float8_e8m0fnu"))]

    def values(self) -> Tensor:
        values, (height, width) = self.stored.read(self.first).float(), self.tile
        by_row = self._scales().repeat_interleave(height, -2)[..., : self.shape[-2], :]
        for place, columns in enumerate(values.split(width, -1)):
            columns *= by_row[..., place, None]
        return values

    def blocks(self, output: int) -> Blocks:
        expert, row = divmod(output, self.shape[-2])
        scales = self._scales()
        of_row = scales.reshape(-1, *scales.shape[-2:])[expert, row // self.tile[0]]
        return Blocks(self.tile[1], of_row.tolist(), rows=self.tile[0])

    def _scales(self) -> Tensor:
        scales = self.stored.read(self.scale)
        scales = power_of_two(scales) if scales.dtype == torch.uint8 else scales.float()
        return scales.reshape(*self.shape[:-2], math.ceil(self.shape[-2] / self.tile[0]), -1)
