"""Rows that went to a neighbouring matrix, as when a fused q, k and v is cut in the wrong places."""

from collections import defaultdict
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from innerproduct.diff.guesses.guess import FAR, Guess, Pair
from innerproduct.diff.guesses.orders import rows_moved
from innerproduct.diff.matching import Match, flat
from innerproduct.diff.names import block_of
from innerproduct.diff.pairing import Pairing

HOW = "has rows of a neighbour, as when a fused matrix is cut in the wrong places"
Move = Callable[[Tensor, Tensor], Tensor]


def find_trades(pairing: Pairing, matches: list[Match]) -> Iterator[tuple[str, Guess]]:
    """The matrices of one module that nothing explains alone are joined, and their rows are matched as one."""
    modules: dict[tuple[str, int], list[str]] = defaultdict(list)
    for one in matches:
        shape = pairing.a.tensors[one.name].shape
        lost = one.left > FAR / 2 or any(guess.kind == "replaced" or guess.order is not None for guess in one.guesses)
        if lost and len(shape) == 2 and block_of(one.name) and one.name.endswith(".weight") and one.moved < torch.inf:
            modules[one.name.rsplit(".", 2)[0], shape[1]].append(one.name)
    for names in (names for names in modules.values() if len(names) > 1):
        sizes = [pairing.a.tensors[name].shape[0] for name in names]
        whole = next(rows_moved(Pair(*_joined(pairing, names))), None)
        if whole is None or whole.undo is None or whole.order is None or not _are_mixed(whole.order, sizes):
            continue
        biases = [name.removesuffix("weight") + "bias" for name in names]
        shapes = [[side.tensors[one].shape for one in biases if one in side.tensors] for side in (pairing.a, pairing.b)]
        for group in [names, biases] if shapes[0] == shapes[1] == [(size,) for size in sizes] else [names]:
            for at, name in enumerate(group):
                apply, undo = (_share(move, pairing, group, sizes, at) for move in (whole.apply, whole.undo))
                yield name, Guess("reordered", HOW, apply, undo)


def _joined(pairing: Pairing, names: list[str]) -> tuple[Tensor, Tensor]:
    a, b = (torch.cat([flat(side.read(name)) for name in names]) for side in (pairing.a, pairing.b))
    return a, b


def _share(move: Move, pairing: Pairing, names: list[str], sizes: list[int], at: int) -> Move:
    """The tensors are read again when it is used, so that no guess keeps them in memory."""
    return lambda *_: move(*_joined(pairing, names)).split(sizes)[at]


def _are_mixed(order: Tensor, sizes: list[int]) -> bool:
    """Not where each matrix holds just one whole matrix: that is an order of its own rows, or a swap."""
    owners = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes))
    for sources in owners[order].split(sizes):
        most = int(sources.mode().values)
        if (sources == most).sum() < 0.9 * max(len(sources), sizes[most]):
            return True
    return False
