"""A compressed-tensors matrix. The format's own library unpacks its codes."""

import math
from collections.abc import Iterator
from dataclasses import replace

import torch
from compressed_tensors.compressors.nvfp4.helpers import unpack_fp4_from_uint8
from compressed_tensors.compressors.pack_quantized.helpers import unpack_from_int32
from compressed_tensors.quantization import QuantizationArgs
from torch import Tensor

from innerproduct.formats.compressed_tensors.header import CompressedTensors
from innerproduct.formats.protocol import Blocks, Weights
from innerproduct.formats.quant_matrix import WIDE_FLOATS, Misfit, QuantMatrix, power_of_two, scattered
from innerproduct.formats.tensor_names import TABLE

ARGUMENTS = ("num_bits", "type", "symmetric", "group_size", "strategy", "block_structure")
FP8 = "float8_e4m3fn"


class CompressedMatrix(QuantMatrix[CompressedTensors]):
    @staticmethod
    def begins(name: str, stored: Weights) -> bool:
        return name.endswith(".weight_packed") or (name.endswith(".weight") and f"{name}_scale" in stored.tensors)

    def describe(self) -> None:
        self.name, self.scheme = f"{self.layer}.weight", self._scheme()
        self.bits, self.packed, self.whole = self.scheme.num_bits, self.codes != self.name, self.scheme.type == "int"
        rows, columns = self.shape = self._shape()
        tiles = {"tensor": self.shape, "channel": (1, columns), "block": self.scheme.block_structure}
        self.tile = tiles.get(self.scheme.strategy) or (1, self.scheme.group_size)
        if not self.tile[1] or (self.scheme.strategy != "block" and columns % self.tile[1]):
            raise Misfit(self.codes, f"has {columns} columns, which its scheme's groups do not divide")
        self.tiles = (math.ceil(rows / self.tile[0]), math.ceil(columns / self.tile[1]))
        shapes = [self.tiles, *([(1,), ()] if self.tiles == (1, 1) else [])]
        self.claim(f"{self.name}_scale", *shapes, dtypes=(*WIDE_FLOATS, FP8, "uint8"))
        if self.scheme.strategy == "tensor_group":
            self.claim(f"{self.name}_global_scale", (1,), ())
        if not self.scheme.symmetric or f"{self.name}_zero_point" in self.stored.tensors:
            self.claim(zeros := f"{self.name}_zero_point")
            self.zeros_packed = self.stored.tensors[zeros].format == "int32"
            in_words = (math.ceil(self.tiles[0] * self.bits / 32), self.tiles[1])
            self.claim(zeros, *([in_words] if self.zeros_packed else shapes))
        if f"{self.name}_g_idx" in self.stored.tensors or self.reordered:
            self.claim(f"{self.name}_g_idx", (columns,), dtypes=["int32", "int64"])
        in_powers = self.stored.tensors[f"{self.name}_scale"].format == "uint8"
        family = "int" if self.whole else "mxfp" if in_powers else "nvfp" if self.bits == 4 else "fp"
        self.format = f"{family}{self.bits}"
        self.grid = self.method.grid(
            self.bits, self.whole, (1, columns) if self.reordered else (self.tile[0], self.tile[1])
        )

    def values(self, rows: slice) -> Tensor:
        codes, shape = self.stored.read(self.codes, rows), (rows.stop - rows.start, self.shape[1])
        if self.packed and self.whole:
            codes = unpack_from_int32(codes, self.bits, shape)
        elif self.packed:
            codes = unpack_fp4_from_uint8(codes, *shape, torch.float32)
        values, groups = codes.float(), self._group_of_each_input()
        tile_rows = torch.arange(rows.start, rows.stop) // self.tile[0]
        if self.has("weight_zero_point"):
            values -= self._zero_points()[tile_rows].gather(1, groups.expand(shape))
        return values.mul_(self._scales()[tile_rows].gather(1, groups.expand(shape)))

    def blocks(self, output: int) -> Blocks:
        row = scattered(self._group_of_each_input(), self._scales()[output // self.tile[0]])
        return replace(row, rows=min(self.tile[0], self.shape[0]))

    def contradictions(self) -> Iterator[str]:
        inputs = self.group.get("input_activations")
        if inputs and not inputs.get("dynamic") and not self.has("input_scale"):
            yield "has no input_scale, where its scheme quantises inputs with a stored one"
        if self.scheme.symmetric and self.whole and self.has("weight_zero_point") and self._zero_points().any():
            yield "has zero points, where its scheme is symmetric"

    def _scheme(self) -> QuantizationArgs:
        # transformers renames some layers as it saves them, so a lone scheme is for every packed one.
        alone = self.method.groups[0] if len(self.method.groups) == 1 else {}
        self.group = self.method.group_of(self.layer, "Embedding" if TABLE.search(self.layer) else "Linear") or alone
        try:
            chosen = self.group["weights"]
            self.reordered = chosen.get("actorder") in ("group", "dynamic", True)
            return QuantizationArgs(**{key: chosen[key] for key in ARGUMENTS if key in chosen})
        except Exception:  # no such scheme, or settings that the library refuses
            raise Misfit(self.codes, "has no valid scheme among the config_groups of config.json") from None

    def _shape(self) -> tuple[int, int]:
        rows, width = self.claim(self.codes, dims=2)
        if not self.packed:
            self.claim(self.codes, dtypes=["int8" if self.whole else FP8])
            return rows, width
        if not self.whole:
            if self.bits != 4 or self.scheme.type != "float":
                raise Misfit(self.codes, f"holds {self.bits}-bit codes of the type {self.scheme.type}")
            self.claim(self.codes, dtypes=["uint8"])
            return rows, 2 * width
        self.claim(f"{self.name}_shape", (2,), dtypes=["int32", "int64"])
        rows, columns = self.stored.read(f"{self.name}_shape").tolist()
        self.claim(self.codes, (rows, -(-columns * self.bits // 32)), dtypes=["int32"])
        return rows, columns

    def _part(self, ending: str) -> Tensor | None:
        return self.stored.read(f"{self.name}_{ending}") if f"{self.name}_{ending}" in self.parts else None

    def _zero_points(self) -> Tensor:
        zeros = self.stored.read(f"{self.name}_zero_point")
        zeros = unpack_from_int32(zeros, self.bits, self.tiles, packed_dim=0) if self.zeros_packed else zeros
        return zeros.float().reshape(self.tiles)

    def _scales(self) -> Tensor:
        scales, overall = self.stored.read(f"{self.name}_scale"), self._part("global_scale")
        scales = (power_of_two(scales) if scales.dtype == torch.uint8 else scales.float()).reshape(self.tiles)
        return scales if overall is None else scales / overall.float()

    def _group_of_each_input(self) -> Tensor:
        """The library has dropped act-order, which many published checkpoints have."""
        groups, in_order = self._part("g_idx"), torch.arange(self.shape[1]) // self.tile[1]
        if groups is None or (groups == -1).all():  # -1 is the library's "not reordered"
            return in_order
        if not torch.equal(groups.long().sort().values, in_order):
            raise Misfit(f"{self.name}_g_idx", f"does not put {self.tile[1]} columns in each group")
        return groups.long()
