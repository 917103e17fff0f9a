"""AWQ's GEMM layout: 4-bit whole numbers packed across the outputs, with a scale and a zero point for each group."""

from torch import Tensor

from innerproduct.formats.awq.header import Awq
from innerproduct.formats.protocol import Blocks, Weights
from innerproduct.formats.quant_matrix import WIDE_FLOATS, Misfit, QuantMatrix, unpack

PLACES = [0, 4, 1, 5, 2, 6, 3, 7]  # where in its word each of eight outputs lies


class AwqMatrix(QuantMatrix[Awq]):
    format, out_in = "awq-4", True

    @staticmethod
    def begins(name: str, stored: Weights) -> bool:
        return name.endswith(".qweight")

    def describe(self) -> None:
        inputs, words = self.claim(self.codes, dims=2, dtypes=["int32"])
        self.name, self.shape = f"{self.layer}.weight", (words * 8, inputs)
        groups, _ = self.claim(f"{self.layer}.scales", dims=2, dtypes=WIDE_FLOATS)
        self.claim(f"{self.layer}.scales", (groups, words * 8))
        self.claim(f"{self.layer}.qzeros", (groups, words), dtypes=["int32"])
        size = self.method.option(self.layer, "group_size", 128)
        if inputs % groups or inputs // groups != (inputs if size == -1 else size):
            raise Misfit(self.codes, f"has {inputs} inputs, which are not {groups} groups of {size}")
        self.grid = self.method.grid(4, (1, inputs // groups))

    def values(self, rows: slice) -> Tensor:
        scales = self.stored.read(f"{self.layer}.scales").T[rows].float()  # [out, groups]
        values = self._unpacked(self.codes, rows).float().unflatten(1, (scales.shape[1], -1))
        return values.sub_(self._unpacked(f"{self.layer}.qzeros", rows)[..., None]).mul_(scales[..., None]).flatten(1)

    def blocks(self, output: int) -> Blocks:
        scales = self.stored.read(f"{self.layer}.scales")[:, output]
        return Blocks(self.shape[1] // len(scales), scales.float().tolist())

    def _unpacked(self, name: str, rows: slice) -> Tensor:
        """[n, out / 8] → [out, n]"""
        words = self.stored.read(name)[:, rows.start // 8 : -(-rows.stop // 8)]
        codes = unpack(words, 4).unflatten(1, (-1, 8))[..., PLACES].flatten(1)
        return codes.T[rows.start % 8 :][: rows.stop - rows.start].contiguous()
