"""Values that went to another tensor: whole tensors swapped, and rows traded between neighbours."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from innerproduct.diff import thresholds as th
from innerproduct.diff.align import Entries
from innerproduct.diff.detectors.layout import rows_moved
from innerproduct.diff.names import block_of, expert_of, within_block
from innerproduct.diff.pair import Edit, Move, Pair, flat
from innerproduct.formats.protocol import ALL
from innerproduct.results.comparison import CHANGED

if TYPE_CHECKING:
    from innerproduct.diff.tensor_diff import TensorDiff, TensorDiffer


def holdings(differ: "TensorDiffer", in_place: dict[str, "TensorDiff"]) -> dict[str, str]:
    """For each of b's pieces that holds another of a's, which."""
    a, b = differ.alignment.a, differ.alignment.b
    suspects = {name: left for name in b if (left := _unexplained(in_place.get(name)))}
    shapes = {b[name].shape for name in suspects}
    by_shape = {shape: [name for name in a if a[name].shape == shape] for shape in shapes}
    ours = {
        shape: torch.stack([differ.sample(a[name]) for name in names]) for shape, names in by_shape.items() if names
    }
    holds, distances = {}, {}
    for name in (name for name in suspects if b[name].shape in ours):
        shape, values = b[name].shape, differ.sample(b[name])
        distances[name] = dict(zip(by_shape[shape], (ours[shape] - values).norm(dim=1).tolist(), strict=True))
        nearest = min(distances[name], key=distances[name].__getitem__)
        nearer = th.HALVED if len(shape) > 1 else th.NEARER_VECTOR if len(values) >= 16 else th.NEARER_SHORT_VECTOR
        most = min(nearer * suspects[name] * values.norm(), th.HALVED * (values - values.mean()).norm())
        if len(values) >= 4 and distances[name][nearest] < most:
            holds[name] = nearest
    # Where a block's matrices are another block's, so is the rest of it, unless it is plainly the old one.
    matrices = Counter(block_of(name) for name in b if len(b[name].shape) > 1)
    alike = [name for name in holds if len(b[name].shape) > 1 and within_block(name) == within_block(holds[name])]
    votes = Counter((block_of(name), block_of(holds[name])) for name in alike)
    moved = {block: to for (block, to), count in votes.items() if block and count > th.BLOCK_MOVED * matrices[block]}
    for name in (name for name in b if block_of(name) in moved and (name not in holds or expert_of(name) is None)):
        held = f"{moved[block_of(name) or '']}.{within_block(name)}"
        if held in a and a[held].shape == b[name].shape:
            values = differ.sample(b[name])
            there, here = (
                (differ.sample(a[other]) - values).norm()
                if other in a and a[other].shape == a[held].shape
                else math.inf
                for other in (held, name)
            )
            holds |= {name: held} if here >= there / 4 else {}
    return {name: held for name, held in holds.items() if name != held}


def _unexplained(found: "TensorDiff | None") -> float:
    """How far a piece is from being explained where it lies."""
    if found is None or found.left == math.inf:
        return 1
    if any(edit.kind in ("replaced", "damaged") or not (found.matrix or edit.value) for edit in found.edits):
        return min(found.moved, 1)
    return min(found.left, 1) if found.level == CHANGED or found.left > th.FAR else 0


def block_order(holds: dict[str, str], names: list[str]) -> dict[str, str]:
    """For each block among these names, the reference's block that most of it holds."""
    votes: dict[str, Counter[str]] = defaultdict(Counter)
    for name in names:
        if block := block_of(name):
            votes[block][block_of(holds.get(name, name)) or block] += 1
    return {block: counted.most_common(1)[0][0] for block, counted in votes.items()}


def trades(differ: "TensorDiffer", in_place: dict[str, "TensorDiff"]) -> Iterator[tuple[str, Edit]]:
    """The matrices of one module that nothing explains alone are joined, and their rows are matched as one."""
    a, b = differ.alignment.a, differ.alignment.b
    modules: dict[tuple[str, int], list[str]] = defaultdict(list)
    for name, found in in_place.items():
        lost = found.left > th.FAR / 2 or any(not edit.fitted for edit in found.edits)
        if lost and len(found.shape) == 2 and block_of(name) and name.endswith(".weight") and found.moved < math.inf:
            modules[name.rsplit(".", 2)[0], found.shape[1]].append(name)
    for (_, width), names in modules.items():
        sizes = [a[name].shape[0] for name in names]
        if len(names) < 2 or len(differ.slices((sum(sizes), width))) > 1:
            continue
        whole = next(rows_moved(Pair(*_joined(a, b, names))), None)
        if whole is None or whole.undo is None or whole.order is None or not _are_mixed(whole.order, sizes):
            continue
        biases = [name.removesuffix("weight") + "bias" for name in names]
        shapes = [[side[name].shape for name in biases if name in side] for side in (a, b)]
        how = "has rows of a neighbour, as when a fused matrix is cut in the wrong places"
        for group in [names, biases] if shapes[0] == shapes[1] == [(size,) for size in sizes] else [names]:
            for at, name in enumerate(group):
                apply, undo = (_share(move, a, b, group, sizes, at) for move in (whole.apply, whole.undo))
                yield name, Edit("reordered", how, apply, undo)


def _joined(a: Entries, b: Entries, names: list[str]) -> tuple[Tensor, Tensor]:
    ours, theirs = (torch.cat([flat(side[name].read(ALL)) for name in names]) for side in (a, b))
    return ours, theirs


def _share(move: Move, a: Entries, b: Entries, names: list[str], sizes: list[int], at: int) -> Move:
    """The tensors are read again when it is used, so that no edit keeps them in memory."""
    return lambda *_: move(*_joined(a, b, names)).split(sizes)[at]


def _are_mixed(order: Tensor, sizes: list[int]) -> bool:
    """Not where each matrix holds just one whole matrix: that is an order of its own rows, or a swap."""
    owners = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes))
    for sources in owners[order].split(sizes):
        most = int(sources.mode().values)
        if (sources == most).sum() < th.MOST * max(len(sources), sizes[most]):
            return True
    return False
