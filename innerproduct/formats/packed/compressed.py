"""compressed-tensors, as llm-compressor writes it. Its own library unpacks and dequantises, here in float32."""

import math
from dataclasses import replace
from typing import Any

import torch
from compressed_tensors.compressors.nvfp4.helpers import unpack_fp4_from_uint8
from compressed_tensors.compressors.pack_quantized.helpers import unpack_from_int32
from compressed_tensors.quantization import QuantizationArgs, dequantize
from compressed_tensors.utils.match import match_name
from torch import Tensor

from innerproduct.formats.lora.header import TABLE_OR_HEAD
from innerproduct.formats.packed.header import groups_of
from innerproduct.formats.packed.matrix import WIDE_FLOATS, Matrix, Unreadable, power_of_two, scattered
from innerproduct.formats.protocol import Blocks, Weights

ARGUMENTS = ("num_bits", "type", "symmetric", "group_size", "strategy", "block_structure")
FP8 = "float8_e4m3fn"


class Compressed(Matrix):
    @staticmethod
    def begins(name: str, stored: Weights) -> bool:
        return name.endswith(".weight_packed") or (name.endswith(".weight") and f"{name}_scale" in stored.tensors)

    def describe(self) -> None:
        self.name, self.scheme = f"{self.layer}.weight", self._scheme()
        self.bits, self.packed, self.whole = self.scheme.num_bits, self.first != self.name, self.scheme.type == "int"
        rows, columns = self.shape = self._shape()
        tiles = {"tensor": self.shape, "channel": (1, columns), "block": self.scheme.block_structure}
        self.tile = tiles.get(self.scheme.strategy) or (1, self.scheme.group_size)
        if not self.tile[1] or (self.scheme.strategy != "block" and columns % self.tile[1]):
            raise Unreadable(self.first, f"has {columns} columns, which its scheme's groups do not divide")
        self.grid = (math.ceil(rows / self.tile[0]), math.ceil(columns / self.tile[1]))
        grids = [self.grid, *([(1,), ()] if self.grid == (1, 1) else [])]
        self.claim(f"{self.name}_scale", *grids, dtypes=(*WIDE_FLOATS, FP8, "uint8"))
        if self.scheme.strategy == "tensor_group":
            self.claim(f"{self.name}_global_scale", (1,), ())
        if not self.scheme.symmetric or f"{self.name}_zero_point" in self.stored.tensors:
            self.claim(zeros := f"{self.name}_zero_point")
            in_words = self.stored.tensors[zeros].format == "int32"
            self.claim(zeros, *([(math.ceil(self.grid[0] * self.bits / 32), self.grid[1])] if in_words else grids))
        if f"{self.name}_g_idx" in self.stored.tensors or self.reordered:
            self.claim(f"{self.name}_g_idx", (columns,), dtypes=["int32", "int64"])
        in_powers = self.stored.tensors[f"{self.name}_scale"].format == "uint8"
        family = "int" if self.whole else "mxfp" if in_powers else "nvfp" if self.bits == 4 else "fp"
        self.format = f"{family}{self.bits}"

    def values(self) -> Tensor:
        codes, zeros = self.stored.read(self.first), self._part("zero_point")
        if self.packed and self.whole:
            codes = unpack_from_int32(codes, self.bits, self.shape)
        elif self.packed:
            codes = unpack_fp4_from_uint8(codes, *self.shape, torch.float32)
        if zeros is not None and zeros.dtype == torch.int32:
            zeros = unpack_from_int32(zeros, self.bits, self.grid, packed_dim=0)
        zeros = None if zeros is None else zeros.float().reshape(self.grid)
        if (groups := self._groups()) is None:
            return dequantize(codes.float(), self._scales(), zeros, self.scheme, torch.float32)
        # The library has dropped act-order, which many published checkpoints have. So bring each group together first.
        order = groups.argsort(stable=True)
        values = dequantize(codes[:, order].float(), self._scales(), zeros, self.scheme, torch.float32)
        return values[:, order.argsort()]

    def blocks(self, output: int) -> Blocks:
        groups = self._groups()
        groups = torch.arange(self.shape[1]) // self.tile[1] if groups is None else groups
        return replace(scattered(groups, self._scales()[output // self.tile[0]]), rows=min(self.tile[0], self.shape[0]))

    def _scheme(self) -> Any:
        """The library's order: a layer's own name, then a pattern, then its class."""
        schemes = {
            str(target): group["weights"]
            for group in groups_of(self.packing)
            for target in (group.get("targets") or [] if group.get("weights") else [])
        }
        is_table = TABLE_OR_HEAD.search(self.layer) and not self.layer.endswith(("lm_head", "out", "output"))
        try:
            named = sorted((one for one in schemes if match_name(self.layer, one)), key=lambda one: ("re:" in one, one))
            # transformers renames some layers as it saves them, so a lone scheme is for every packed one.
            alone = list(schemes) if len(groups_of(self.packing)) == 1 else []
            chosen = next(
                schemes[one] for one in [*named, "Embedding" if is_table else "Linear", *alone] if one in schemes
            )
            self.reordered = chosen.get("actorder") in ("group", "dynamic", True)
            return QuantizationArgs(**{key: chosen[key] for key in ARGUMENTS if key in chosen})
        except Exception:  # no such scheme, a pattern that is none, or settings that the library refuses
            raise Unreadable(self.first, "has no valid scheme among the config_groups of config.json") from None

    def _shape(self) -> tuple[int, int]:
        rows, width = self.claim(self.first, dims=2)
        if not self.packed:
            self.claim(self.first, dtypes=["int8" if self.whole else FP8])
            return rows, width
        if not self.whole:
            if self.bits != 4 or self.scheme.type != "float":
                raise Unreadable(self.first, f"holds {self.bits}-bit codes of the type {self.scheme.type}")
            self.claim(self.first, dtypes=["uint8"])
            return rows, 2 * width
        self.claim(f"{self.name}_shape", (2,), dtypes=["int32", "int64"])
        rows, columns = self.stored.read(f"{self.name}_shape").tolist()
        self.claim(self.first, (rows, -(-columns * self.bits // 32)), dtypes=["int32"])
        return rows, columns

    def _part(self, ending: str) -> Tensor | None:
        return self.stored.read(f"{self.name}_{ending}") if f"{self.name}_{ending}" in self.parts else None

    def _scales(self) -> Tensor:
        scales, overall = self.stored.read(f"{self.name}_scale"), self._part("global_scale")
        scales = (power_of_two(scales) if scales.dtype == torch.uint8 else scales.float()).reshape(self.grid)
        return scales if overall is None else scales / overall.float()

    def _groups(self) -> Tensor | None:
        groups = self._part("g_idx")
        if groups is None or (groups == -1).all():  # -1 is the library's "not reordered"
            return None
        if not torch.equal(groups.long().sort().values, torch.arange(self.shape[1]) // self.tile[1]):
            raise Unreadable(f"{self.name}_g_idx", f"does not put {self.tile[1]} columns in each group")
        return groups
