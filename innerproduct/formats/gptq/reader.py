"""GPTQ: whole numbers packed down each column, with a scale and a zero point for each group of inputs."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from innerproduct.formats.gptq.header import WIDTHS, Gptq
from innerproduct.formats.protocol import Blocks, Weights
from innerproduct.formats.quant_matrix import WIDE_FLOATS, Misfit, QuantMatrix, scattered, unpack


class GptqMatrix(QuantMatrix[Gptq]):
    out_in = True

    @staticmethod
    def begins(name: str, stored: Weights) -> bool:
        return name.endswith(".qweight")

    def describe(self) -> None:
        words, outputs = self.claim(self.codes, dims=2, dtypes=["int32"])
        self.groups, _ = self.claim(f"{self.layer}.scales", dims=2, dtypes=WIDE_FLOATS)
        self.claim(f"{self.layer}.scales", (self.groups, outputs))
        self.bits = self.method.option(self.layer, "bits")
        if self.bits not in WIDTHS or words * 32 % self.bits or outputs * self.bits % 32:
            raise Misfit(self.codes, f"is {[words, outputs]}, which {self.bits}-bit codes do not fill")
        self.claim(f"{self.layer}.qzeros", (self.groups, outputs * self.bits // 32), dtypes=["int32"])
        inputs, size = words * 32 // self.bits, self.method.option(self.layer, "group_size", 128)
        self.name, self.shape, self.format = f"{self.layer}.weight", (outputs, inputs), f"gptq-{self.bits}"
        self.group_size = min(size, inputs) if isinstance(size, int) and size > 0 else inputs
        self.act_order = self.method.option(self.layer, "desc_act")
        if self.has("g_idx") or self.act_order:
            self.claim(f"{self.layer}.g_idx", (inputs,), dtypes=["int32", "int64"])
        else:
            self.claim(f"{self.layer}.scales", (math.ceil(inputs / self.group_size), outputs))
        self.grid = self.method.grid(self.bits, (1, inputs if self.act_order else self.group_size))

    def values(self, rows: slice) -> Tensor:
        values = unpack(self.stored.read(self.codes).T[rows], self.bits).float()  # [out, in]
        groups = self._group_of_each_input().expand_as(values)
        zeros, scales = self._zero_points().T[rows], self.stored.read(f"{self.layer}.scales").T[rows]  # [out, groups]
        # A few rows at a time, which stay in the processor's cache.
        for some, their_zeros, their_scales in zip(values.split(64), zeros.split(64), scales.split(64), strict=True):
            places = groups[: len(some)]
            some.sub_(their_zeros.float().gather(1, places)).mul_(their_scales.float().gather(1, places))
        return values

    def blocks(self, output: int) -> Blocks:
        return scattered(self._group_of_each_input(), self.stored.read(f"{self.layer}.scales")[:, output])

    def contradictions(self) -> Iterator[str]:
        """Fast kernels take these from the config, and do not read `g_idx` or the zero points."""
        groups, declared = self._group_of_each_input(), torch.arange(self.shape[1]) // self.group_size
        if self.groups != declared[-1] + 1 or not torch.equal(groups.sort().values, declared):
            yield f"has groups of {int(groups.bincount().max())}, where group_size gives {self.group_size}"
        elif not self.act_order and not torch.equal(groups, declared):
            yield "has its inputs grouped out of order, where desc_act is false"
        if self.method.option(self.layer, "sym") and (self._zero_points() != 2 ** (self.bits - 1)).any():
            yield "has zero points off the middle, where sym is true"

    def _group_of_each_input(self) -> Tensor:
        """With act-order, a group's inputs lie all over the row."""
        if not self.has("g_idx"):
            return torch.arange(self.shape[1]) // self.group_size
        groups = self.stored.read(name := f"{self.layer}.g_idx").long()
        if groups.min() < 0 or groups.max() >= self.groups:
            raise Misfit(name, f"names groups beyond the {self.groups} that have scales")
        return groups

    def _zero_points(self) -> Tensor:
        words = self.stored.read(name := f"{self.layer}.qzeros")
        try:
            offsets = self.method.word_offsets(self.bits)
        except ValueError as error:
            raise Misfit(name, str(error)) from None
        if offsets is None:
            return unpack(words, self.bits) + 1 & 2**self.bits - 1
        by_word = torch.tensor(offsets)[torch.arange(words.shape[1]) % len(offsets)]
        return unpack((words + by_word).int(), self.bits)
