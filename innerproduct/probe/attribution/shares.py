"""Carry the direction that raises the lead back through the recorded steps, and dot it with all that was added."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NotRequired, TypedDict

import torch
from torch import Tensor

from innerproduct.base.errors import DoesNotApply
from innerproduct.base.tables import Rows
from innerproduct.probe.attribution.follow import Followed, follow
from innerproduct.probe.attribution.lead import read_lead, weighted_rows
from innerproduct.probe.attribution.stream import Node
from innerproduct.probe.products import layer_matrix
from innerproduct.probe.scoring import batches
from innerproduct.probe.tokens import Example
from innerproduct.probe.tolerance import DIFFERENT, ROUNDING

if TYPE_CHECKING:
    from innerproduct.probe.model import Model

SAME_TOKEN = "the target and the rival begin with the same token, so neither leads unless the prompt ends with it"
NOT_FINITE = "some scores are not finite"
# Rounding moves a number by at most half of eps times its size, either way. The errors' sum passes this many times
# eps times the root of the sizes' squares with a chance below 1e-13 (Hoeffding), if they are independent.
SPREADS = 4
ROUGH = 0.05  # of the lead


class HeadShare(TypedDict):
    block: int
    head: int
    share: float


class PartShare(TypedDict):
    block: int
    part: str
    share: float


class BlockShares(TypedDict):
    block: int
    total: float
    mixer: float
    feed_forward: float
    heads: list[float]


class SumCheck(TypedDict):
    parts_sum: float
    adds_up: bool
    verdict: str
    gap: float
    bound: float


class Split(SumCheck):
    """As the steps store it. docs/split.md explains each key."""

    lead: float
    embedding: float
    constant: float
    blocks: list[BlockShares]
    before_cap: NotRequired[float]
    precision: str
    caveats: list[str]


@dataclass(frozen=True)
class Shares:
    """One prompt's, or the mean over several."""

    lead: float
    before_cap: float  # what the parts should add up to: the lead itself, unless a soft cap follows
    bound: float
    embedding: float
    constant: float
    mixer: dict[int, float]
    feed_forward: dict[int, float]
    heads: dict[int, list[float]]
    caveats: list[str]

    def toward(self, other: Shares, part: float) -> Shares:
        """Moved this part of the way to `other`. A running mean takes 1 / n of the way to the n-th."""

        def moved(ours: Any, theirs: Any) -> Any:
            if isinstance(ours, dict):
                return {key: moved(ours[key], theirs[key]) for key in ours}
            return [*map(moved, ours, theirs)] if isinstance(ours, list) else ours + part * (theirs - ours)

        numbers = {name: value for name, value in vars(self).items() if name != "caveats"}
        return Shares(**moved(numbers, vars(other)), caveats=self.caveats)

    def check(self) -> SumCheck:
        total = math.fsum([self.embedding, self.constant, *self.mixer.values(), *self.feed_forward.values()])
        gap = abs(total - self.before_cap)
        return {
            "parts_sum": total,
            "adds_up": abs(total - self.lead) <= self.bound,
            "verdict": ROUNDING if gap <= self.bound else DIFFERENT,
            "gap": gap,
            "bound": self.bound,
        }

    def numbers(self) -> Split:
        blocks: list[BlockShares] = [
            {"block": block, "total": mixer + rest, "mixer": mixer, "feed_forward": rest, "heads": self.heads[block]}
            for (block, mixer), rest in zip(self.mixer.items(), self.feed_forward.values(), strict=True)
        ]
        size = abs(self.before_cap)
        precision = "too coarse" if self.bound > size else "rough" if self.bound > ROUGH * size else "fine"
        split: Split = {
            "lead": self.lead,
            "embedding": self.embedding,
            "constant": self.constant,
            "blocks": blocks,
            **self.check(),
            "precision": precision,
            "caveats": self.caveats,
        }
        return {**split, "before_cap": self.before_cap} if "soft cap" in self.caveats else split

    def largest_parts(self, count: int = 3) -> list[PartShare]:
        every = [
            (block, part, share) for part in ("mixer", "feed_forward") for block, share in vars(self)[part].items()
        ]
        every.sort(key=lambda entry: -abs(entry[2]))
        return [{"block": block, "part": part, "share": share} for block, part, share in every[:count]]

    def largest_heads(self, count: int = 5) -> list[HeadShare]:
        every = [(block, head, share) for block, heads in self.heads.items() for head, share in enumerate(heads)]
        every.sort(key=lambda entry: -abs(entry[2]))
        return [{"block": block, "head": head, "share": share} for block, head, share in every[:count]]

    def table(self) -> Rows:
        return [
            {key: value for key, value in block.items() if key != "heads"}
            | {f"head {head}": share for head, share in enumerate(block["heads"])}
            for block in self.numbers()["blocks"]
        ]


def split_prompt(model: Model, example: Example) -> Shares:
    return split_leads(model, model.follow(example.prompt), scores_to_split(model, example), [example])[0]


def scores_to_split(model: Model, example: Example) -> Tensor:
    """The very scores that the other steps show. They come from another pass, which makes the check the stronger."""
    if example.rival and example.rival.id == example.target.id:
        raise DoesNotApply(SAME_TOKEN)
    scores = model.read_out(example.prompt).scores
    if not scores.isfinite().all():
        raise DoesNotApply(NOT_FINITE)
    return scores[None]


def split_each(model: Model, examples: Sequence[Example]) -> Iterator[tuple[int, Shares | str]]:
    tied = {index for index, example in enumerate(examples) if example.rival and example.rival.id == example.target.id}
    yield from ((index, SAME_TOKEN) for index in sorted(tied))
    lengths = {index: len(example.prompt) for index, example in enumerate(examples) if index not in tied}
    for indices in batches(model, lengths, "splitting the cases"):
        batch = [examples[index] for index in indices]
        seen = follow(model, [example.prompt for example in batch], model.any_anatomy(batch[0].prompt[0]))
        shares, finite = split_leads(model, seen, seen.scores, batch), seen.scores.isfinite().all(1).tolist()
        yield from ((index, shares[row] if finite[row] else NOT_FINITE) for row, index in enumerate(indices))


def directions_along(nodes: list[Node], raising: Tensor) -> Iterator[tuple[Node, Tensor]]:
    """For each node, latest first, the direction whose dot product with it is its part of the lead."""
    directions = {nodes[0]: raising}
    for node in nodes:
        direction = directions.pop(node)
        for source, back in node.inputs:
            directions[source] = directions.get(source, 0) + back(direction)
        yield node, direction


def split_leads(model: Model, seen: Followed, scores: Tensor, examples: Sequence[Example]) -> list[Shares]:
    nodes = seen.path()
    h, blocks, zero = nodes[0].value.double(), seen.anatomy.blocks, torch.zeros(len(examples), dtype=torch.float64)
    read = read_lead(model, seen.anatomy, h, scores.cpu(), examples)
    shares: dict[Any, Tensor] = defaultdict(lambda: zero, constant=read.bias)
    heads: dict[int, list[Tensor]] = {block: [torch.zeros(len(examples), 0)] for block in blocks}
    squares = zero
    for node, direction in directions_along(nodes, read.direction):
        terms = direction * node.value.double()
        squares = squares + (torch.finfo(node.value.dtype).eps * terms).square().sum(1)
        if not node.inputs:
            shares[node.part or "embedding"] = shares[node.part or "embedding"] + terms.sum(1)
        if node.bias is not None:
            shares[node.part or "constant"] = shares[node.part or "constant"] + (direction * node.bias).sum(1)
        if node.heads and node.part:
            heads[node.part[0]].insert(0, shares_of_inputs(node, direction).unflatten(1, (node.heads, -1)).sum(2))

    last = max(node.order for _, node in seen.outputs if node)
    on_stream = [node for node in nodes if node.order <= last and not node.part]
    normed = any(node.held for node in on_stream)
    found = {
        "soft cap": read.capped,
        "norm after sum": normed,
        "scale on stream": not normed and any(node.scaled for node in on_stream),
        "norm on branch": any(node.held and node.part and node.part[1] for node in nodes),
    }
    before_cap = (read.direction * h).sum(1) + read.bias if read.capped else read.lead
    whole = [read.lead, before_cap, read.bound + SPREADS * squares.sqrt(), shares["embedding"], shares["constant"]]
    by_block = [
        {block: shares[block, True].tolist() for block in blocks},
        {block: shares[block, False].tolist() for block in blocks},
        {block: torch.cat(parts, 1).tolist() for block, parts in heads.items()},
    ]
    return [
        Shares(
            *numbers,
            *({block: values[row] for block, values in part.items()} for part in by_block),  # type: ignore[call-arg]
            [name for name, holds in found.items() if holds],
        )
        for row, numbers in enumerate(torch.stack(whole, 1).tolist())
    ]


def shares_of_inputs(node: Node, direction: Tensor) -> Tensor:
    """[prompts, size]: the share of each number that a node's layer received, through its column of the matrix."""
    matrix = layer_matrix(node.layer)
    assert matrix is not None and node.received is not None
    return weighted_rows(direction, matrix) * node.received.double()
