"""The right values, laid out another way."""

import itertools
import math
from collections.abc import Iterator

from torch import Tensor

from innerproduct.diff.guesses.guess import FAR, HALVED, Guess, Pair, correlation, evenly, gap

SHARDS = (2, 3, 4, 6, 8, 16)


def transposed(pair: Pair) -> Iterator[Guess]:
    if not _may_be_laid_out_anew(pair):
        return
    a, b = tuple(pair.a.shape), tuple(pair.b.shape)
    if b == a[::-1]:
        yield from _tried(pair, "transposed", "is transposed", a)
    elif b == a:
        for sides in (a, a[::-1]):
            yield from _tried(pair, "transposed", "is transposed, and then reshaped to its old shape", sides)
    if b != a:
        yield from _tried(pair, "shape", "has its values in another shape", (1, pair.a.numel()))


def joined_wrongly(pair: Pair) -> Iterator[Guess]:
    """Tensor-parallel shards, cut along one axis and joined along the other, perhaps while the matrix lay turned."""
    for turned, count in itertools.product((False, True), SHARDS) if _may_be_laid_out_anew(pair) else ():
        rows, columns = pair.a.shape[::-1] if turned else pair.a.shape
        how = f"is made of {count} shards that were joined along the wrong axis"
        if rows % count == 0:
            yield from _tried(pair, "reordered", how, (count, rows // count, columns), turned)
        if columns % count == 0:
            yield from _tried(pair, "reordered", how, (rows, count, columns // count), turned)


def part_transposed(pair: Pair) -> Iterator[Guess]:
    """Square parts of a fused matrix, such as the q of q, k and v."""
    if not pair.matrices or pair.gap < FAR / 2 or pair.counted is not None:
        return
    side = min(pair.a.shape)
    axis = int(pair.a.shape[1] > side)
    starts = [
        start
        for start in range(0, pair.a.shape[axis] - side + 1, side)
        for a, b in [(pair.a.narrow(axis, start, side), pair.b.narrow(axis, start, side))]
        if gap(b, a.T) < HALVED * min(gap(b, a), 1)
    ]

    def turn(tensor: Tensor) -> Tensor:
        turned = tensor.clone()
        for start in starts:
            turned.narrow(axis, start, side).copy_(tensor.narrow(axis, start, side).T)
        return turned

    if starts and pair.a.shape[axis] > side:
        yield Guess("transposed", "has a square part transposed", lambda a, _: turn(a), lambda _, b: turn(b))


def _may_be_laid_out_anew(pair: Pair) -> bool:
    return pair.a.ndim == pair.b.ndim == 2 and pair.a.numel() == pair.b.numel() and pair.gap > FAR


def _tried(pair: Pair, kind: str, how: str, sides: tuple[int, ...], turned: bool = False) -> Iterator[Guess]:
    """Each of these faults sees the values as having `sides`, and exchanges the first two.

    It is judged by correlation, so that a matrix which was also scaled is still known.
    """

    def facing(tensor: Tensor) -> Tensor:
        return tensor.T if turned else tensor

    def move(tensor: Tensor, seen: tuple[int, ...], like: Tensor) -> Tensor:
        return facing(facing(tensor).reshape(seen).transpose(0, 1).reshape(facing(like).shape))

    places = evenly(pair.b.numel(), 4093)
    exchanged = (sides[1], sides[0], *sides[2:])
    run = math.prod(sides[2:])
    second, first = places // run // sides[0], places // run % sides[0]
    sources = (first * sides[1] + second) * run + places % run
    a, b = facing(pair.a), facing(pair.b).take(places)
    before = correlation(a.take(places), b) if pair.same_shape else 0
    if 1 - correlation(a.take(sources), b) < HALVED**2 * min(1 - before, 1):
        yield Guess(kind, how, lambda a, b: move(a, sides, b), lambda a, b: move(b, exchanged, a))
