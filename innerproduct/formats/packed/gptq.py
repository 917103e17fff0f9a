"""GPTQ: whole numbers packed down each column, with a scale and a zero point for each group of inputs."""

import math

import torch
from torch import Tensor

from innerproduct.formats.packed.header import layout_of
from innerproduct.formats.packed.matrix import WIDE_FLOATS, Matrix, Unreadable, scattered, unpack
from innerproduct.formats.protocol import Blocks, Weights


class Gptq(Matrix):
    from_layer = True

    @staticmethod
    def begins(name: str, stored: Weights) -> bool:
        return name.endswith(".qweight")

    def describe(self) -> None:
        words, outputs = self.claim(self.first, dims=2, dtypes=["int32"])
        groups, _ = self.claim(f"{self.layer}.scales", dims=2, dtypes=WIDE_FLOATS)
        self.claim(f"{self.layer}.scales", (groups, outputs))
        # With `dynamic`, a layer may have a width of its own, which the size of its zero points tells.
        widths = [self.packing["bits"], *([2, 3, 4, 8] if self.packing.get("dynamic") else [])]
        by_shape: dict[tuple[int, ...], int] = {
            (groups, outputs * bits // 32): bits for bits in widths if outputs * bits % 32 == 0
        }
        if not by_shape:
            raise Unreadable(self.first, f"has {outputs} outputs, whose zero points do not fill whole words")
        self.bits = by_shape[self.claim(f"{self.layer}.qzeros", *by_shape, dtypes=["int32"])]
        self.name, self.format = f"{self.layer}.weight", f"gptq-{self.bits}"
        inputs, spare = divmod(words * 32, self.bits)
        if spare:
            raise Unreadable(self.first, f"has {words} rows, which hold no whole number of {self.bits}-bit codes")
        self.shape = (outputs, inputs)
        size = self.packing.get("group_size", 128)
        self.group_size = size if isinstance(size, int) and size > 0 else inputs
        if f"{self.layer}.g_idx" in self.stored.tensors or self.packing.get("desc_act"):
            self.claim(f"{self.layer}.g_idx", (inputs,), dtypes=["int32", "int64"])
        else:
            self.claim(f"{self.layer}.scales", (math.ceil(inputs / self.group_size), outputs))

    def values(self) -> Tensor:
        values = unpack(self.stored.read(self.first).T, self.bits).float()  # [out, in]
        groups = self._groups().expand_as(values)
        zeros, scales = self._zero_points().T, self.stored.read(f"{self.layer}.scales").T  # [out, groups]
        for rows, their_zeros, their_scales in zip(*(one.split(64) for one in (values, zeros, scales)), strict=True):
            places = groups[: len(rows)]  # a few rows at a time, which stay in the processor's cache
            rows.sub_(their_zeros.float().gather(1, places)).mul_(their_scales.float().gather(1, places))
        return values

    def blocks(self, output: int) -> Blocks:
        return scattered(self._groups(), self.stored.read(f"{self.layer}.scales")[:, output])

    def _groups(self) -> Tensor:
        """Which group each input is in. With act-order, a group's inputs lie all over the row."""
        if (name := f"{self.layer}.g_idx") not in self.parts:
            return torch.arange(self.shape[1]) // self.group_size
        groups, count = self.stored.read(name).long(), self.stored.tensors[f"{self.layer}.scales"].shape[0]
        if groups.min() < 0 or groups.max() >= count:
            raise Unreadable(name, f"names groups beyond the {count} that have scales")
        return groups

    def _zero_points(self) -> Tensor:
        """The first format stores each one less 1. Its writers differ in what that makes of a 0."""
        words = self.stored.read(f"{self.layer}.qzeros")
        if layout_of(self.packing) == "gptq_v2":
            return unpack(words, self.bits)
        if self.bits != 3 and "gptqmodel" in str(self.packing.get("meta")):
            # GPTQModel subtracts from the whole word, so a 0 borrows from its neighbour.
            return unpack(words + (2**32 - 1) // (2**self.bits - 1), self.bits)
        return unpack(words, self.bits) + 1 & 2**self.bits - 1
