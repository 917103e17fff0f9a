"""8-bit floats, with one scale for the matrix, for each row, or for each tile of rows and columns."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from innerproduct.formats.fp8.header import CODES, Fp8
from innerproduct.formats.protocol import ALL, Blocks, Weights
from innerproduct.formats.quant_matrix import WIDE_FLOATS, QuantMatrix, power_of_two


def _scale_of(name: str, stored: Weights) -> str | None:
    endings = ["_scale_inv", "_scale"] if name.endswith(".weight") else ["_scale_inv"]
    return next((name + ending for ending in endings if name + ending in stored.tensors), None)


class Fp8Matrix(QuantMatrix[Fp8]):
    format = "fp8"

    @staticmethod
    def begins(name: str, stored: Weights) -> bool:
        return _scale_of(name, stored) is not None and len(stored.tensors[name].shape) >= 2

    def describe(self) -> None:
        self.name, self.shape = self.codes, self.claim(self.codes, dtypes=CODES)
        *stack, rows, columns = self.shape  # experts may be stacked
        tiles: dict[tuple[int, ...], tuple[int, int]] = {}  # by the shape of the scales
        if block := self.method.config.get("weight_block_size"):
            tile = min(block[0], rows), min(block[1], columns)
            tiles[*stack, math.ceil(rows / tile[0]), math.ceil(columns / tile[1])] = tile
        for shape in [(*stack, rows, 1), (*stack, rows)]:
            tiles.setdefault(shape, (1, columns))
        for shape in [(*stack, 1, 1), (*stack, 1), (*stack,)]:
            tiles.setdefault(shape, (rows, columns))
        self.scale = _scale_of(self.codes, self.stored) or ""
        self.tile = tiles[self.claim(self.scale, *tiles, dtypes=(*WIDE_FLOATS, "uint8", "float8_e8m0fnu"))]
        self.out_in = self.method.divides
        largest_scale = float(self._scales().nan_to_num(0, 0, 0).max())
        self.grid = self.method.grid(self.stored.tensors[self.codes].format, largest_scale)

    def values(self, rows: slice) -> Tensor:
        values, (height, width) = self.stored.read(self.codes, rows).float(), self.tile
        stacked = len(self.shape) > 2
        by_row = self._stored_scales()[rows if stacked else ALL].repeat_interleave(height, -2)
        by_row = by_row[..., : self.shape[-2], :] if stacked else by_row[rows]
        for place, columns in enumerate(values.split(width, -1)):
            (columns.div_ if self.method.divides else columns.mul_)(by_row[..., place, None])
        return values

    def blocks(self, output: int) -> Blocks:
        expert, row = divmod(output, self.shape[-2])
        scales = self._scales()
        of_row = scales.reshape(-1, *scales.shape[-2:])[expert, row // self.tile[0]]
        return Blocks(self.tile[1], of_row.tolist(), rows=self.tile[0])

    def contradictions(self) -> Iterator[str]:
        static = self.method.config.get("activation_scheme") == "static" and len(self.shape) == 2
        if static and not self.has("input_scale") and not self.has("activation_scale"):
            yield "has no scale for its inputs, where activation_scheme is static"

    def _scales(self) -> Tensor:
        """What the codes are multiplied by."""
        return 1 / self._stored_scales() if self.method.divides else self._stored_scales()

    def _stored_scales(self) -> Tensor:
        scales = self.stored.read(self.scale)
        scales = power_of_two(scales) if scales.dtype == torch.uint8 else scales.float()
        return scales.reshape(*self.shape[:-2], math.ceil(self.shape[-2] / self.tile[0]), -1)
