"""MXFP4's config has no options that bear on its values."""

from innerproduct.formats.protocol import Grid
from innerproduct.formats.quant_method import Matrices, QuantMethod

RUN = 32
FP4_BOUND = 0.35  # the largest code is 6, and a scale that is a power of two may leave a value of nearly 8 to it


class Mxfp4(QuantMethod):
    names = ("mxfp4",)
    grid = Grid(4, (RUN, 1), FP4_BOUND, FP4_BOUND)  # the experts are read [in, out]

    def values_per_element(self, name: str, dtype: str) -> float:
        return 2 if name.endswith("_blocks") else 1

    def matrices(self) -> Matrices:
        from innerproduct.formats.mxfp4.reader import Mxfp4Matrix

        return [Mxfp4Matrix]
