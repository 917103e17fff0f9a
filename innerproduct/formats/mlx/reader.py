"""MLX's affine format: whole numbers packed along each row. A group's values are its codes · scale + bias."""

import torch
from torch import Tensor

from innerproduct.formats.mlx.header import Mlx
from innerproduct.formats.protocol import Blocks, Weights
from innerproduct.formats.quant_matrix import WIDE_FLOATS, Misfit, QuantMatrix, unpack


class AffineMatrix(QuantMatrix[Mlx]):
    @staticmethod
    def begins(name: str, stored: Weights) -> bool:
        return name.endswith(".weight") and stored.tensors[name].format == "uint32"

    def describe(self) -> None:
        options = self.method.options(self.layer)
        self.bits, self.group_size = options["bits"], options["group_size"]
        rows, words = self.claim(self.codes, dims=2)
        groups, spare = divmod(32 * words, self.bits * self.group_size)
        if spare:
            raise Misfit(self.codes, f"has rows of {words} words, which hold no whole groups of its config's size")
        for part in ("scales", "biases"):
            self.claim(f"{self.layer}.{part}", (rows, groups), dtypes=WIDE_FLOATS)
        self.name, self.shape, self.format = self.codes, (rows, groups * self.group_size), f"mlx-{self.bits}"
        self.grid = self.method.grid(self.bits, (1, self.group_size))

    def values(self, rows: slice) -> Tensor:
        scales, biases = (self.stored.read(f"{self.layer}.{part}", rows).float() for part in ("scales", "biases"))
        codes = unpack(self.stored.read(self.codes, rows).view(torch.int32), self.bits).float()
        return codes.unflatten(1, (-1, self.group_size)).mul_(scales[..., None]).add_(biases[..., None]).flatten(1)

    def blocks(self, output: int) -> Blocks:
        return Blocks(self.group_size, self.stored.read(f"{self.layer}.scales")[output].float().tolist())
