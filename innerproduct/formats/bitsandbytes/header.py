"""What a bitsandbytes config says."""

import math

from innerproduct.formats.container import ModelConfig
from innerproduct.formats.protocol import Grid
from innerproduct.formats.quant_method import ACTIVATIONS, Matrices, QuantMethod

# Half the widest gap between two levels is 0.152 of the largest value in NF4, and 0.167 in FP4.
FOUR_BIT_BOUND = 0.22
# Double quantisation holds each block's largest value in 8 bits, as its distance from their mean.
NESTED_ERROR = 0.01


class BitsAndBytes(QuantMethod):
    names = ("bitsandbytes",)
    library = "bitsandbytes"
    skip_keys = ("llm_int8_skip_modules",)

    @classmethod
    def detects(cls, config: ModelConfig) -> bool:
        """Early configs name no method."""
        early = not config.get("quant_method") and (config.get("load_in_4bit") or config.get("load_in_8bit"))
        return bool(early) or super().detects(config)

    def not_run(self) -> list[str]:
        return [ACTIVATIONS] if self.config.get("load_in_8bit") else []

    def values_per_element(self, name: str, dtype: str) -> float:
        return 2 if dtype == "uint8" and name.endswith(".weight") else 1

    def matrices(self) -> Matrices:
        from innerproduct.formats.bitsandbytes.reader import EightBit, FourBit

        return [FourBit, EightBit]

    @staticmethod
    def four_bit_grid(block: int, columns: int, largest_nested: float) -> Grid:
        """Blocks run on from row to row. Where they do not end with a row, a tile is the rows until they do."""
        tile = (math.lcm(block, columns) // columns, columns) if columns % block else (1, block)
        return Grid(4, tile, FOUR_BIT_BOUND, FOUR_BIT_BOUND, NESTED_ERROR * largest_nested)
