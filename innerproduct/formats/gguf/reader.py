"""A GGUF file's tensors, under the original's names and in its layout."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import gguf
import numpy as np
import torch
from torch import Tensor

from innerproduct.formats.errors import damaged
from innerproduct.formats.gguf.binary import PLAIN, Placed
from innerproduct.formats.gguf.bounds import grid_of
from innerproduct.formats.gguf.description import describe
from innerproduct.formats.gguf.scales import scales_of
from innerproduct.formats.gguf.views import View
from innerproduct.formats.protocol import ALL, Blocks, Contradiction, Stored, Weights, cut

AT_ONCE = 2**17  # values dequantised together: few enough to stay in the processor's cache


class GgufWeights(Weights):
    def __init__(self, paths: Sequence[Path]) -> None:
        self._description = description = describe(paths)
        self._views, self.recipe = description.views, description.recipe
        self.tensors = {name: _stored(view, description.imatrix) for name, view in self._views.items()}

    @property
    def contradictions(self) -> list[Contradiction]:
        return self._description.contradictions

    def read(self, name: str, rows: slice = ALL) -> Tensor:
        view = self._views[name]
        if len(view.placed.shape) == 1:
            values = _values(view.placed, range(1))[0, view.rows.start : view.rows.stop]
        elif view.swap or view.transposed or not view.rows[rows]:
            values = _values(view.placed, view.rows)
        else:
            values, rows = _values(view.placed, view.rows[rows]), ALL
        if view.swap:
            values = values[_order(view)]
        if view.transposed:
            values = values.T
        if view.less_one:
            values = values.to(torch.promote_types(values.dtype, torch.float32)) - 1  # so that adding 1 gives it back
        return cut(values.reshape(-1, *view.shape[1:]), rows).contiguous()

    def blocks(self, name: str, output: int) -> Blocks | None:
        view = self._views[name]
        if view.placed.type in PLAIN or len(view.placed.shape) == 1:
            return None
        row = view.rows[int(_order(view)[output])]
        scales = scales_of(view.placed.type, _bytes(view.placed, range(row, row + 1)))
        return Blocks(view.placed.shape[-1] // len(scales), scales) if scales else None


def _stored(view: View, imatrix: bool) -> Stored:
    placed = view.placed
    size = placed.size * math.prod(view.shape) // math.prod(placed.shape)
    if placed.type in PLAIN:
        return Stored(view.shape, PLAIN[placed.type], size)
    grid = grid_of(placed.type, getattr(gguf.quants, placed.type).block_size, imatrix)
    return Stored(view.shape, placed.type, size, replace(grid, tile=grid.tile[::-1]) if view.transposed else grid)


def _order(view: View) -> Tensor:
    """For each row of the original, which of the view's rows it is."""
    order = torch.arange(len(view.rows))
    return order.view(view.swap).transpose(1, 2).flatten() if view.swap else order


def _bytes(placed: Placed, rows: range) -> np.ndarray:
    """Read, not mapped: a mapped file would stay in memory beside the values that were made from it."""
    row = placed.size // math.prod(placed.shape[:-1])
    data = np.fromfile(placed.path, np.uint8, len(rows) * row, offset=placed.start + rows.start * row)
    if len(data) != len(rows) * row:
        raise damaged(placed.path, "it ends inside a tensor")
    return data


def _values(placed: Placed, rows: range) -> Tensor:
    data = _bytes(placed, rows)
    if placed.type in PLAIN:
        return torch.from_numpy(data).view(getattr(torch, PLAIN[placed.type])).view(len(rows), -1)
    # gguf.dequantize goes 16 rows at a time, and holds the result twice.
    kind = getattr(gguf.quants, placed.type)
    kind.init_grid()
    blocks = data.reshape(-1, kind.type_size)
    values = torch.empty(len(blocks), kind.block_size, dtype=torch.float32, device="cpu")
    step = AT_ONCE // kind.block_size
    with np.errstate(all="ignore"):  # a scale that is not finite is a finding, made from the values
        for start in range(0, len(blocks), step):
            values.numpy()[start : start + step] = kind.dequantize_blocks(blocks[start : start + step])
    return values.view(len(rows), -1)
