"""Whether a change to a matrix has a low rank, as a LoRA's has."""

import torch
from torch import Tensor

from innerproduct.diff.guesses.guess import evenly

# Some rows and columns of a matrix have its rank, and are quick to take apart.
SIDE = 448
# Noise's singular values lie closer together than this.
CLIFF = 1.6


def low_rank(moved: Tensor, share: float = 0.05) -> int | None:
    """The rank of a part that stands clear of the rest, and makes up at least this share of the whole."""
    some = moved[evenly(len(moved), SIDE)][:, evenly(moved.shape[1], SIDE)].double()
    some = some[some.any(1)][:, some.any(0)]
    if min(some.shape) < 8:
        return None
    for axis in (0, 1):  # or a few large rows would pass for a low rank
        some = some / some.norm(dim=axis, keepdim=True)
    squares = torch.linalg.eigvalsh(some @ some.T if len(some) < some.shape[1] else some.T @ some).flip(0)
    squares = squares.clamp(min=1e-9 * float(squares[0]))
    cliffs = (squares[:-1] > CLIFF**2 * squares[1:])[: int(0.6 * len(squares))].nonzero()
    rank = int(cliffs[-1]) + 1 if len(cliffs) else 0
    return rank if rank and squares[:rank].sum() >= share * squares.sum() else None
