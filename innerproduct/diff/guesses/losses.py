"""Values that are gone. Nothing undoes these."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from innerproduct.diff.guesses.guess import FAR, Guess, Pair, correlation

UNRELATED = 0.35


def constant(pair: Pair) -> Iterator[Guess]:
    """As a fresh norm or bias is. Asked first, since an offset or a factor would half explain it."""
    a, b = pair.a, pair.b
    if (b.ndim == 1 or pair.gap > FAR) and (value := float(b.min())) == b.max():
        if not value:
            yield Guess("zeroed", "is all zeros", lambda _, b: b, None)
        elif a.numel() >= 4 and a.min() < a.max():
            yield Guess("replaced", "is {} throughout", lambda _, b: b, None, value)


def zeroed(pair: Pair) -> Iterator[Guess]:
    if pair.matrices:
        for axis, what in enumerate(("rows", "columns")):
            if not (pair.sums[axis].bb < pair.sums[axis].aa / 100).any():
                continue
            lost = (pair.b.amax(1 - axis) == 0) & (pair.b.amin(1 - axis) == 0)
            # Pruning, or a very coarse grid, leaves so many zeros that a whole line of them is no surprise.
            kept = pair.b.movedim(axis, 0)[~lost]
            by_chance = len(lost) * float((kept == 0).float().mean()) ** (kept.shape[1] / 4)
            if lost.any() and by_chance < 0.1:
                sizes = pair.a.norm(dim=1 - axis)
                # Quantising may round a row to nothing that is faint, or no larger than its neighbours' errors.
                errors = torch.max_pool1d(pair.sums[axis].dd.masked_fill(lost, 0)[None], 17, 1, 8)[0]
                felt = lost & (sizes > sizes.median() / 2) & (sizes**2 > 2 * errors)
                if (felt if axis or pair.counted is None else felt & pair.counted).any():
                    yield Guess("zeroed", f"has {what} of zeros", lambda a, b: a.where(b != 0, 0), None)
    elif pair.a.ndim == 1 and ((lost := (pair.b == 0) & (pair.a.abs() > pair.a.abs().median())).float().mean() > 0.08):
        yield Guess("zeroed", "is partly zeros", _taking(lost, 0), None)


def replaced(pair: Pair) -> Iterator[Guess]:
    """A vector that merely looks unrelated is judged later, beside its peers: training can redraw a small one."""
    a, b = pair.a, pair.b
    if not pair.sums[0].aa.any():
        return  # whatever is learnt from a start at zero is unlike it
    if pair.matrices and pair.gap > FAR and correlation(a, b) < UNRELATED:
        yield unrelated()
    elif pair.matrices:
        for axis, what in enumerate(("rows", "columns")):
            far = pair.far(axis)
            if far.float().mean() >= 0.05 and a.shape[1 - axis] >= 16:
                cosines = torch.cosine_similarity(a - a.mean(0), b - a.mean(0), dim=1 - axis)
                sizes = a.norm(dim=1 - axis)
                lost = far & (cosines < UNRELATED) & (sizes > sizes.median() / 2)
                # Long training leaves rows at every distance. A bad copy leaves only good rows and lost ones.
                if lost.float().mean() >= 0.05 and lost.sum() > 0.7 * far.sum():
                    yield Guess("replaced", f"has {what} of unrelated values", _taking(far, axis), None)


def unrelated() -> Guess:
    return Guess("replaced", "has values unrelated to the reference's", lambda _, b: b, None)


def _taking(lost: Tensor, axis: int) -> Callable[[Tensor, Tensor], Tensor]:
    return lambda a, b: torch.where(lost[:, None] if axis == 0 and a.ndim == 2 else lost, b, a)
