"""gpt-oss's experts: 4-bit floats in runs of 32, each run scaled by a power of two."""

import torch
from torch import Tensor

from innerproduct.formats.mxfp4.header import RUN, Mxfp4
from innerproduct.formats.protocol import Blocks, Weights
from innerproduct.formats.quant_matrix import QuantMatrix, power_of_two
from innerproduct.formats.transformers_compat import dequantise_mxfp4


class Mxfp4Matrix(QuantMatrix[Mxfp4]):
    format, grid = "mxfp4", Mxfp4.grid

    @staticmethod
    def begins(name: str, stored: Weights) -> bool:
        return name.endswith("_blocks")

    def describe(self) -> None:
        self.name = self.codes.removesuffix("_blocks")
        experts, outputs, runs, _ = self.claim(self.codes, dims=4, dtypes=["uint8"])
        self.claim(self.codes, (experts, outputs, runs, RUN // 2))
        self.claim(f"{self.name}_scales", (experts, outputs, runs), dtypes=["uint8"])
        self.shape = (experts, runs * RUN, outputs)

    def values(self, rows: slice) -> Tensor:
        codes, scales = self.stored.read(self.codes, rows), self.stored.read(f"{self.name}_scales", rows)
        values = torch.empty(len(codes), *self.shape[1:], dtype=torch.float32)
        for expert in range(len(values)):  # the whole stack at once takes several times its own memory
            values[expert] = dequantise_mxfp4(codes[expert, None], scales[expert, None])[0]
        return values

    def blocks(self, output: int) -> Blocks:
        return Blocks(RUN, power_of_two(self.stored.read(f"{self.name}_scales").flatten(0, 1)[output]).tolist())
