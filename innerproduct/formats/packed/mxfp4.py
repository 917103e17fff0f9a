"""gpt-oss's experts: 4-bit floats in runs of 32, each run scaled by a power of two."""

import torch
from torch import Tensor

from innerproduct.formats.packed.matrix import Matrix, power_of_two
from innerproduct.formats.protocol import Blocks, Weights

RUN = 32


class Mxfp4(Matrix):
    format, bits = "mxfp4", 4

    @staticmethod
    def begins(name: str, stored: Weights) -> bool:
        return name.endswith("_blocks")

    def describe(self) -> None:
        self.name = self.first.removesuffix("_blocks")
        experts, outputs, runs, _ = self.claim(self.first, dims=4, dtypes=["uint8"])
        self.claim(self.first, (experts, outputs, runs, RUN // 2))
        self.claim(f"{self.name}_scales", (experts, outputs, runs), dtypes=["uint8"])
        self.shape = (experts, runs * RUN, outputs)

    def values(self) -> Tensor:
        from transformers.integrations.mxfp4 import convert_moe_packed_tensors

        codes, scales = self.stored.read(self.first), self.stored.read(f"{self.name}_scales")
        values = torch.empty(self.shape, dtype=torch.float32)
        for expert in range(len(values)):  # the whole stack at once takes several times its own memory
            one = slice(expert, expert + 1)
            values[one] = convert_moe_packed_tensors(codes[one], scales[one], dtype=torch.float32)
        return values

    def blocks(self, output: int) -> Blocks:
        return Blocks(RUN, power_of_two(self.stored.read(f"{self.name}_scales").flatten(0, 1)[output]).tolist())
