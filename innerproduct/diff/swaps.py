"""Which of the reference's tensors each of the other's really holds. A few values of each are enough to tell."""

from collections import Counter, defaultdict

import torch
from torch import Tensor

from innerproduct.diff.guesses.guess import HALVED, evenly
from innerproduct.diff.names import block_of, expert_of, within_block

SAMPLE = 509
# A real model's norms can lie within 3% of one another, and training moves them as far.
NEARER_VECTOR = 0.2

Sample = tuple[tuple[int, ...], Tensor]


def sample_of(tensor: Tensor) -> Sample:
    return tuple(tensor.shape), tensor.flatten()[evenly(tensor.numel(), SAMPLE)].float().nan_to_num(0, 0, 0)


def find_holdings(a: dict[str, Sample], b: dict[str, Sample], left: dict[str, float]) -> dict[str, str]:
    """For b's tensors that hold another of a's. `left` is how far each suspect is from being explained in place."""
    by_shape: dict[tuple[int, ...], list[str]] = defaultdict(list)
    for name, (shape, _) in a.items():
        by_shape[shape].append(name)
    stacked = {shape: torch.stack([a[name][1] for name in names]) for shape, names in by_shape.items()}
    holds = {}
    for name, unexplained in left.items():
        shape, values = b[name]
        if shape not in stacked or len(values) < 4:
            continue
        distances = (stacked[shape] - values).norm(dim=1)
        nearest, distance = by_shape[shape][int(distances.argmin())], float(distances.min())
        nearer = HALVED if len(shape) > 1 else NEARER_VECTOR if len(values) >= 16 else 0.02
        spread = float((values - values.mean()).norm())
        if nearest != name and distance < min(nearer * unexplained * float(values.norm()), HALVED * spread):
            holds[name] = nearest
    return holds | _with_their_blocks(holds, a, b)


def _with_their_blocks(holds: dict[str, str], a: dict[str, Sample], b: dict[str, Sample]) -> dict[str, str]:
    """Where a block's matrices are another block's, so is the rest of it, unless it is plainly the old one."""
    matrices = Counter(block_of(name) for name, (shape, _) in b.items() if len(shape) > 1)
    votes = Counter(
        (block_of(name), block_of(held))
        for name, held in holds.items()
        if len(b[name][0]) > 1 and within_block(name) == within_block(held)
    )
    moved = {block: to for (block, to), count in votes.items() if block and count > 0.6 * matrices[block]}
    whole = {}
    for name, (shape, values) in b.items():
        held = f"{moved.get(block_of(name) or '')}.{within_block(name)}"
        if held in a and a[held][0] == shape and (name not in holds or expert_of(name) is None):
            stayed = name in a and a[name][0] == shape and _distance(a[name], values) < _distance(a[held], values) / 4
            if not stayed:
                whole[name] = held
    return whole


def _distance(sample: Sample, values: Tensor) -> float:
    return float((sample[1] - values).norm())


def block_order(holds: dict[str, str], names: list[str]) -> dict[str, str]:
    """For each block among these names, the reference's block that most of it holds."""
    votes: dict[str, Counter[str]] = defaultdict(Counter)
    for name in names:
        if block := block_of(name):
            votes[block][block_of(holds.get(name, name)) or block] += 1
    return {block: counted.most_common(1)[0][0] for block, counted in votes.items()}
