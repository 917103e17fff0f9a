"""When two results count as equal: bit-identical, within rounding, or different."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypedDict

import torch
from torch import Tensor

IDENTICAL, ROUNDING, DIFFERENT, NOT_FINITE = "bit-identical", "within rounding", "different", "not finite"
BEST_FIRST = [IDENTICAL, ROUNDING, NOT_FINITE, DIFFERENT]
# Small enough for a float64 copy to stay in the processor's cache.
CHUNK_VALUES = 2**18


class StoredAgreement(TypedDict):
    verdict: str
    equal: bool
    gap: float
    share_of_bound: float


@dataclass(frozen=True)
class Agreement:
    verdict: str
    gap: float  # the largest, from the float64 value
    share_of_bound: float

    @property
    def equal(self) -> bool:
        return self.verdict in (IDENTICAL, ROUNDING)

    def numbers(self) -> StoredAgreement:
        return {"verdict": self.verdict, "equal": self.equal, "gap": self.gap, "share_of_bound": self.share_of_bound}


def exact_product(x: Tensor, weight: Tensor, bias: Tensor | None, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """x @ weight.T + bias in float64, and how far rounding can take a `dtype` result from it.

    The sum of n products is kept in float32, which can cost 2⁻²⁴ of the terms' total size at each addition.
    It is then rounded once to `dtype`.
    """
    x64 = x.cpu().double()
    sizes = x64.abs()
    # Made beforehand: small results between the large copies would keep each copy's memory on the heap.
    exact, total = (torch.empty(*x.shape[:-1], len(weight), dtype=torch.float64) for _ in range(2))
    step = max(CHUNK_VALUES // weight.shape[1], 64)
    for part in (slice(start, start + step) for start in range(0, len(weight), step)):
        rows64 = weight[part].cpu().to(torch.float64, copy=True)
        exact[..., part] = x64 @ rows64.T
        total[..., part] = sizes @ rows64.abs_().T
    if bias is not None:
        exact, total = exact + bias.cpu().double(), total + bias.cpu().double().abs()
    precision = torch.finfo(dtype)
    return exact, (precision.eps + (weight.shape[1] + 1) * 2.0**-24) * total + precision.tiny * precision.eps


def judge(seen: Tensor, ours: Tensor, exact: Tensor, bound: Tensor) -> Agreement:
    """`ours` is the same calculation in the model's dtype. It can only raise "within rounding" to "bit-identical"."""
    seen64 = seen.cpu().double()
    finite = seen64.isfinite() & exact.isfinite()
    gaps = (seen64 - exact).abs().where(finite, 0)
    share = float((gaps / bound).where(finite, 0).max())
    if share > 1:
        verdict = DIFFERENT
    elif not finite.all():
        verdict = NOT_FINITE
    else:
        verdict = IDENTICAL if torch.equal(seen64, ours.cpu().double()) else ROUNDING
    return Agreement(verdict, float(gaps.max()), share)


def check_product(y: Tensor, x: Tensor, weight: Tensor, bias: Tensor | None) -> Agreement:
    """Is y really x @ weight.T + bias? `weight` is [out, in]."""
    x, y = x.reshape(-1, x.shape[-1]), y.reshape(-1, y.shape[-1])
    if bias is not None and bias.ndim > 1:
        bias = bias.expand_as(y)
    verdicts = []
    for start in range(0, len(x), 256):  # a long prompt is checked in parts, to bound memory
        part = slice(start, start + 256)
        added = bias[part] if bias is not None and bias.ndim > 1 else bias
        ours = x[part].to(weight.dtype) @ weight.T
        ours = ours if added is None else ours + added
        verdicts.append(judge(y[part], ours, *exact_product(x[part], weight, added, coarsest(y.dtype, weight.dtype))))
    return worst(verdicts)


def coarsest(*dtypes: torch.dtype) -> torch.dtype:
    return max(dtypes, key=lambda dtype: torch.finfo(dtype).eps)


def worst(agreements: Iterable[Agreement]) -> Agreement:
    listed = list(agreements)
    return Agreement(
        max((agreement.verdict for agreement in listed), key=BEST_FIRST.index),
        max(agreement.gap for agreement in listed),
        max(agreement.share_of_bound for agreement in listed),
    )
