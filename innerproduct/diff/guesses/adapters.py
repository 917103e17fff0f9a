"""An adapter against its merge."""

import math
from collections.abc import Iterator

from torch import Tensor

from innerproduct.diff.guesses.guess import Guess, Pair, Weight, dot, size

# LoRA's merge is a straight line in the scale, and DoRA's nearly so.
STEPS = 5


def update_scaled(pair: Pair) -> Iterator[Guess]:
    """A wrong alpha or rank, or a merge done twice or never, leaves the right update at the wrong size."""
    merged_at, adapter_first = pair.merged_at, pair.adapter_first  # the guess must not hold on to the pair's tensors
    if merged_at is None or not pair.same_shape:
        return
    merge, scale, error = pair.b if adapter_first else pair.a, 1.0, 0.0
    for _ in range(STEPS):
        here = merged_at(scale)
        slope = 10 * (merged_at(scale + 0.1) - here)
        if here.shape != merge.shape or not (whole := dot(slope, slope)):
            return
        step = dot(slope, merge - here) / whole
        scale, error = scale + step, size(merge - here - step * slope) / math.sqrt(whole * merge.numel())
        if abs(step) < max(1e-5, error):
            break
    is_base = abs(scale) < max(0.02, 6 * error)
    if abs(scale - 1) < max(0.02, 6 * error) or (is_base and not adapter_first):
        return

    def shift() -> Tensor:
        return (merged_at(scale) - merged_at(1.0)) * (1 if adapter_first else -1)

    if is_base:
        yield Guess("scaled", "has none of the adapter's update", lambda *_: merged_at(0.0), None, weight=Weight.FAINT)
    else:
        how, factor = "has the adapter's update at {} times its size", scale if adapter_first else 1 / scale
        yield Guess("scaled", how, lambda a, _: a + shift(), lambda _, b: b - shift(), factor, Weight.FAINT)
