"""How a checkpoint is stored, in a few figures."""

import math
from collections import defaultdict
from dataclasses import dataclass

from innerproduct.formats.protocol import Stored, Weights


@dataclass(frozen=True)
class Share:
    """The tensors of one format."""

    format: str
    tensors: int
    values: int
    size: int  # in bytes, with any scales and zero points
    bits: float | None  # of one code; None where the values are plain numbers

    @property
    def bits_per_weight(self) -> float:
        return 8 * self.size / max(self.values, 1)


@dataclass(frozen=True)
class Summary:
    """Of an adapter, every figure but `adapter_size` is its base's."""

    format: str  # such as "bfloat16", "Q4_K_M", "gptq-4" or "nf4 + LoRA"
    shares: list[Share]  # the most values first
    adapter_size: int = 0

    @property
    def values(self) -> int:
        return sum(share.values for share in self.shares)

    @property
    def size(self) -> int:
        return sum(share.size for share in self.shares)

    @property
    def bits_per_weight(self) -> float:
        return 8 * self.size / max(self.values, 1)

    @property
    def quantised(self) -> bool:
        return any(share.bits is not None for share in self.shares)


def summarise(weights: Weights) -> Summary:
    if adapter := weights.adapter:
        base = summarise(adapter.base)
        size = sum(stored.size for stored in adapter.own.tensors.values())
        return Summary(f"{base.format} + {'DoRA' if adapter.dora else 'LoRA'}", base.shares, base.adapter_size + size)
    by_format = defaultdict[str, list[Stored]](list)
    for stored in weights.tensors.values():
        by_format[stored.format].append(stored)
    shares = []
    for name, tensors in by_format.items():
        values, size = sum(math.prod(stored.shape) for stored in tensors), sum(stored.size for stored in tensors)
        shares.append(Share(name, len(tensors), values, size, tensors[0].bits))
    shares.sort(key=lambda share: (-share.values, share.format))
    # A small model's plain table can outnumber its quantised matrices.
    named = [share.format for share in shares if share.bits is not None]
    if named and weights.recipe:
        named = [weights.recipe]
    return Summary(" and ".join(named or [share.format for share in shares[:1]]), shares)
