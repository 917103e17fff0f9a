"""An adapter against its merge."""

import math
from collections.abc import Iterator

from innerproduct.diff.guesses.guess import Guess, Pair, Weight, dot, size


def update_scaled(pair: Pair) -> Iterator[Guess]:
    """A wrong alpha or rank, or a merge done twice or never, leaves the right update at the wrong size."""
    read = pair.base  # the guess keeps this and not the tensor, or a whole model would pile up in the guesses
    if read is None or not pair.a.shape == pair.b.shape == (base := read()).shape:
        return
    # The adapter's own update is exact, so the merge is measured along that.
    exact, merged = (pair.a - base, pair.b - base) if pair.adapter_first else (pair.b - base, pair.a - base)
    if not (whole := dot(exact, exact)):
        return
    share = dot(exact, merged) / whole
    error = size(merged - share * exact) / math.sqrt(whole * exact.numel())
    is_base = abs(share) < max(0.02, 6 * error)
    if abs(share - 1) < max(0.02, 6 * error) or (is_base and not pair.adapter_first):
        return
    if is_base:
        yield Guess("scaled", "has none of the adapter's update", lambda *_: read(), None, weight=Weight.FAINT)
        return
    factor = share if pair.adapter_first else 1 / share
    yield Guess(
        "scaled",
        "has the adapter's update at {} times its size",
        lambda a, _: read().lerp(a, factor),
        lambda _, b: read().lerp(b, 1 / factor),
        factor,
        Weight.FAINT,
    )
