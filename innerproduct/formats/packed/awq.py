"""AWQ's GEMM layout: 4-bit whole numbers packed across the outputs, with a scale and a zero point for each group."""

from torch import Tensor

from innerproduct.formats.packed.matrix import WIDE_FLOATS, Matrix, Unreadable, unpack
from innerproduct.formats.protocol import Blocks, Weights

PLACES = [0, 4, 1, 5, 2, 6, 3, 7]  # where in its word each of eight outputs lies


class Awq(Matrix):
    format, bits, from_layer = "awq-4", 4, True

    @staticmethod
    def begins(name: str, stored: Weights) -> bool:
        return name.endswith(".qweight")

    def describe(self) -> None:
        inputs, words = self.claim(self.first, dims=2, dtypes=["int32"])
        self.name, self.shape = f"{self.layer}.weight", (words * 8, inputs)
        groups, _ = self.claim(f"{self.layer}.scales", dims=2, dtypes=WIDE_FLOATS)
        self.claim(f"{self.layer}.scales", (groups, words * 8))
        self.claim(f"{self.layer}.qzeros", (groups, words), dtypes=["int32"])
        # With `dynamic`, a layer may have a group size of its own.
        size = inputs // groups if self.packing.get("dynamic") else self.packing.get("group_size", 128)
        if inputs % groups or inputs // groups != (inputs if size == -1 else size):
            raise Unreadable(self.first, f"has {inputs} inputs, which are not {groups} groups of {size}")

    def values(self) -> Tensor:
        scales = self.stored.read(f"{self.layer}.scales").T.float()  # [out, groups]
        values = self._unpacked(self.first).float().unflatten(1, (scales.shape[1], -1))
        return values.sub_(self._unpacked(f"{self.layer}.qzeros")[..., None]).mul_(scales[..., None]).flatten(1)

    def blocks(self, output: int) -> Blocks:
        scales = self.stored.read(f"{self.layer}.scales")[:, output]
        return Blocks(self.shape[1] // len(scales), scales.float().tolist())

    def _unpacked(self, name: str) -> Tensor:
        """[n, out / 8] → [out, n]"""
        return unpack(self.stored.read(name), 4).unflatten(1, (-1, 8))[..., PLACES].flatten(1).T.contiguous()
