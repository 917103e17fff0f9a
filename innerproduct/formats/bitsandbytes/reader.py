"""bitsandbytes: 4-bit codes in blocks that run on from row to row, or 8-bit ones with a scale for each row."""

import json
import logging
import math
import sys
from functools import cache
from typing import Any

import torch
from torch import Tensor

from innerproduct.formats.bitsandbytes.header import BitsAndBytes
from innerproduct.formats.protocol import Blocks, Weights
from innerproduct.formats.quant_matrix import WIDE_FLOATS, Misfit, QuantMatrix, scattered
from innerproduct.formats.quant_method import rounded_grid

STATE = ".quant_state.bitsandbytes__"
BLOCK_SIZES = [2**power for power in range(5, 13)]


@cache
def library() -> Any:
    """On some processors, importing bitsandbytes fetches a kernel from the Hub, which no config has allowed."""
    logging.getLogger("bitsandbytes").setLevel(logging.ERROR)
    kernels = sys.modules.pop("kernels", None)
    sys.modules["kernels"] = None  # type: ignore[assignment]
    try:
        from bitsandbytes import functional
    finally:
        del sys.modules["kernels"]
        sys.modules.update({"kernels": kernels} if kernels else {})
    return functional


class FourBit(QuantMatrix[BitsAndBytes]):
    out_in = True

    @staticmethod
    def begins(name: str, stored: Weights) -> bool:
        return any(f"{name}{ending}" in stored.tensors for ending in (".absmax", f"{STATE}nf4", f"{STATE}fp4"))

    def describe(self) -> None:
        """The library's C code trusts every size, so each is checked here."""
        self.name = self.codes
        self.format = "fp4" if f"{self.name}{STATE}fp4" in self.stored.tensors else "nf4"
        self.claim(name := f"{self.name}{STATE}{self.format}", dims=1, dtypes=["uint8"])
        try:
            self.state = json.loads(self.stored.read(name).numpy().tobytes())
            self.shape, self.block = tuple(self.state["shape"]), self.state["blocksize"]
            self.nested = self.state.get("nested_blocksize")
            self.offset = float(self.state["nested_offset"]) if self.nested else 0
            valid = len(self.shape) >= 2 and all(isinstance(side, int) and side > 0 for side in self.shape)
            valid = valid and self.block in BLOCK_SIZES and self.nested in [None, *BLOCK_SIZES]
        except (ValueError, KeyError, TypeError, RecursionError):
            valid = False
        if not valid:
            raise Misfit(name, "does not give a shape and a block size")
        count, size = math.prod(self.shape), self.stored.tensors[self.name].size
        if size != (count + 1) // 2:
            raise Misfit(name, f"promises {list(self.shape)} weights, and {self.name} holds {2 * size:,}")
        blocks = -(-count // self.block)
        self.claim(f"{self.name}.quant_map", (16,))
        self.claim(f"{self.name}.absmax", (blocks,), dtypes=["uint8"] if self.nested else WIDE_FLOATS)
        if self.nested:
            self.claim(f"{self.name}.nested_absmax", (-(-blocks // self.nested),), dtypes=WIDE_FLOATS)
            self.claim(f"{self.name}.nested_quant_map", (256,), dtypes=WIDE_FLOATS)
        nested = float(self.stored.read(f"{self.name}.nested_absmax").max()) if self.nested else 0.0
        self.grid = self.method.four_bit_grid(self.block, self.shape[-1], nested)

    def values(self, rows: slice) -> Tensor:
        row = math.prod(self.shape[1:])
        first, skipped = divmod(rows.start * row, self.block)
        last = -(-rows.stop * row // self.block)
        codes = self.stored.read(self.name).contiguous().view(torch.uint8).reshape(-1, 1)
        codes = codes[first * self.block // 2 : last * self.block // 2]
        # As one row of even length: the library's AVX-512 kernel misreads a block that runs on into the next row.
        shape = (1, 2 * len(codes))
        state = library().QuantState(self._scales()[first:last], shape, None, self.block, self.format, torch.float32)
        values = library().dequantize_4bit(codes, state).flatten()
        return values[skipped:][: (rows.stop - rows.start) * row].reshape(-1, *self.shape[1:])

    def blocks(self, output: int) -> Blocks:
        places = (output * self.shape[-1] + torch.arange(self.shape[-1])) // self.block
        row = scattered(places - places[0], self._scales()[places[0] : places[-1] + 1])
        return Blocks(self.block, row.scales, row.members if output * self.shape[-1] % self.block else None)

    def _scales(self) -> Tensor:
        """With double quantisation the scales are themselves 8-bit codes, in blocks."""
        scales = self.stored.read(f"{self.name}.absmax")
        if not self.nested:
            return scales.float()
        outer, code = (self.stored.read(f"{self.name}.nested_{part}").float() for part in ("absmax", "quant_map"))
        return library().dequantize_blockwise(scales, absmax=outer, code=code, blocksize=self.nested) + self.offset


class EightBit(QuantMatrix[BitsAndBytes]):
    format, out_in = "int8", True

    @staticmethod
    def begins(name: str, stored: Weights) -> bool:
        return name.endswith(".weight") and f"{name.removesuffix('weight')}SCB" in stored.tensors

    def describe(self) -> None:
        self.name, self.shape = self.codes, self.claim(self.codes, dims=2, dtypes=["int8"])
        self.claim(f"{self.layer}.SCB", self.shape[:1], dtypes=WIDE_FLOATS)
        self.grid = rounded_grid(8, (1, self.shape[1]))
        if (layout := f"{self.layer}.weight_format") in self.stored.tensors:
            self.claim(layout, (), (1,))
            if self.stored.read(layout).item():
                raise Misfit(layout, "names a layout for one kind of GPU, which bitsandbytes itself no longer reads")

    def values(self, rows: slice) -> Tensor:
        largest = self.stored.read(f"{self.layer}.SCB", rows).float()
        return library().int8_vectorwise_dequant(self.stored.read(self.name, rows), largest)

    def blocks(self, output: int) -> Blocks:
        return Blocks(self.shape[1], [float(self.stored.read(f"{self.layer}.SCB")[output]) / 127])
