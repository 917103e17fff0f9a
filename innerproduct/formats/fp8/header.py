"""What an FP8 config says."""

from collections.abc import Iterator

from innerproduct.formats.protocol import Grid
from innerproduct.formats.quant_method import ACTIVATIONS, KV_CACHE, Matrices, QuantMethod

# For each type of code: the bits of its mantissa, and its smallest step.
CODES = {"float8_e4m3fn": (3, 2**-9), "float8_e5m2": (2, 2**-16)}
RUN = 32


class Fp8(QuantMethod):
    names = ("fp8", "fbgemm_fp8")
    skip_keys = ("modules_to_not_convert", "ignored_layers")

    @property
    def divides(self) -> bool:
        """Despite its name, `weight_scale_inv` multiplies the codes. Only GPTQModel's divides them."""
        return self.config.get("weight_scale_semantics") is not None

    def unread(self) -> Iterator[str]:
        block = self.config.get("weight_block_size")
        if block is not None and not (len(block) == 2 and all(isinstance(side, int) and side > 0 for side in block)):
            yield f"weight_block_size {block}"
        if self.divides and str(meaning := self.config["weight_scale_semantics"]).lower() != "inverse":
            yield f"weight_scale_semantics {meaning}"
        if self.config.get("rotation"):
            yield "`rotation`"

    def not_run(self) -> list[str]:
        return [ACTIVATIONS, *[KV_CACHE] * bool(self.config.get("kv_cache_scheme"))]

    def matrices(self) -> Matrices:
        from innerproduct.formats.fp8.reader import Fp8Matrix

        return [Fp8Matrix]

    @staticmethod
    def grid(codes: str, largest_scale: float) -> Grid:
        """A float's error follows its own size and not its scale's, so any short run serves as a tile."""
        mantissa, step = CODES[codes]
        bound = 1.25 / 2 ** (mantissa + 1)
        return Grid(8, (1, RUN), bound, bound, step * largest_scale)
