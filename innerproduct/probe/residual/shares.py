"""Carry the direction that raises the lead back through the recorded steps, and dot it with all that was added."""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from innerproduct.base.errors import DoesNotApply
from innerproduct.probe.model import Model
from innerproduct.probe.products import layer_matrix
from innerproduct.probe.residual.following import Followed, follow_prompt
from innerproduct.probe.residual.lead import read_lead, weighted_rows
from innerproduct.probe.residual.stream import Node
from innerproduct.probe.structure import FEED_FORWARD
from innerproduct.probe.tolerance import DIFFERENT, ROUNDING

SAME_TOKEN = "the target and the rival begin with the same token, so neither leads"
NOT_FINITE = "some scores are not finite"
# Rounding moves a number by at most half of eps times its size, either way. The errors' sum passes this many times
# eps times the root of the sizes' squares with a chance below 1e-13 (Hoeffding), if they are independent.
SPREADS = 4
ROUGH = 0.05  # of the lead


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

    def check(self) -> dict[str, Any]:
        total = math.fsum([self.embedding, self.constant, *self.mixer.values(), *self.feed_forward.values()])
        gap = abs(total - self.before_cap)
        return {
            "parts_sum": total,
            "adds_up": abs(total - self.lead) <= self.bound,
            "verdict": ROUNDING if gap <= self.bound else DIFFERENT,
            "gap": gap,
            "bound": self.bound,
        }

    def numbers(self) -> dict[str, Any]:
        blocks = [
            {"block": block, "total": mixer + rest, "mixer": mixer, "feed_forward": rest, "heads": self.heads[block]}
            for (block, mixer), rest in zip(self.mixer.items(), self.feed_forward.values(), strict=True)
        ]
        capped = {"before_cap": self.before_cap} if "soft cap" in self.caveats else {}
        parts = {"lead": self.lead, "embedding": self.embedding, "constant": self.constant, "blocks": blocks}
        size = abs(self.before_cap)
        precision = "too coarse" if self.bound > size else "rough" if self.bound > ROUGH * size else "fine"
        return {**parts, **self.check(), **capped, "precision": precision, "caveats": self.caveats}

    def largest_parts(self, count: int = 3) -> list[dict[str, Any]]:
        every = [
            (block, part, share) for part in ("mixer", "feed_forward") for block, share in vars(self)[part].items()
        ]
        every.sort(key=lambda one: -abs(one[2]))
        return [{"block": block, "part": part, "share": share} for block, part, share in every[:count]]

    def largest_heads(self, count: int = 5) -> list[dict[str, Any]]:
        every = [(block, head, share) for block, heads in self.heads.items() for head, share in enumerate(heads)]
        every.sort(key=lambda one: -abs(one[2]))
        return [{"block": block, "head": head, "share": share} for block, head, share in every[:count]]

    def table(self) -> list[dict[str, Any]]:
        return [
            {key: value for key, value in block.items() if key != "heads"}
            | {f"head {head}": share for head, share in enumerate(block["heads"])}
            for block in self.numbers()["blocks"]
        ]


def mean_of(every: list[Shares]) -> Shares:
    def mean(values: list[Any]) -> Any:
        if isinstance(values[0], dict):
            return {key: mean([value[key] for value in values]) for key in values[0]}
        return torch.tensor(values, dtype=torch.float64).mean(0).tolist()

    means = {name: mean([getattr(one, name) for one in every]) for name in vars(every[0]) if name != "caveats"}
    return Shares(**means, caveats=every[0].caveats)


def split_prompt(model: Model, prompt: list[int], target: str, rival: str | None) -> Shares:
    pair = model.tokens.word(target, "target").id, model.tokens.word(rival, "rival").id if rival else None
    if pair[0] == pair[1]:
        raise DoesNotApply(SAME_TOKEN)
    # The very scores that the other steps show. They come from another pass, which makes the check the stronger.
    scores = model.read_out(prompt).scores
    if not scores.isfinite().all():
        raise DoesNotApply(NOT_FINITE)
    return split_leads(model, follow_prompt(model, prompt), scores[None], [pair])[0]


def split_leads(model: Model, seen: Followed, scores: Tensor, pairs: list[tuple[int, int | None]]) -> list[Shares]:
    """`pairs` holds each prompt's target and rival. With no rival, the lead is over the mean score."""
    nodes = _on_the_way(seen)
    h, blocks, zero = nodes[0].value.double(), seen.anatomy.blocks, torch.zeros(len(pairs), dtype=torch.float64)
    read = read_lead(model, seen.anatomy, h, scores.cpu(), pairs)
    directions: dict[Node, Tensor] = defaultdict(lambda: zero[:, None], {nodes[0]: read.direction})
    shares: dict[Any, Tensor] = defaultdict(lambda: zero, constant=read.bias)
    heads: dict[int, list[Tensor]] = {block: [torch.zeros(len(pairs), 0)] for block in blocks}
    squares = zero
    for node in nodes:
        direction = directions.pop(node)
        terms = direction * node.value.double()
        squares = squares + (torch.finfo(node.value.dtype).eps * terms).square().sum(1)
        for source, back in node.inputs:
            directions[source] = directions[source] + back(direction)
        if not node.inputs:
            shares[node.part or "embedding"] = shares[node.part or "embedding"] + terms.sum(1)
        if node.bias is not None:
            shares[node.part or "constant"] = shares[node.part or "constant"] + (direction * node.bias).sum(1)
        if node.heads and node.part:
            layer, outputs = node.heads
            through = weighted_rows(direction, layer_matrix(layer))  # type: ignore[arg-type]
            heads[node.part[0]].insert(0, (through.view(outputs.shape) * outputs.double()).sum(2))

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


def _on_the_way(seen: Followed) -> list[Node]:
    """Every node that leads to the output layer, latest first."""
    reached, waiting = set[Node](), [seen.h] if seen.h else []
    while waiting:
        if (node := waiting.pop()) not in reached:
            reached.add(node)
            waiting += [source for source, _ in node.inputs]
    if [block for block, _ in seen.outputs] != list(seen.anatomy.blocks):
        raise DoesNotApply("its blocks do not run once each, in order")
    if not all(node and node in reached and node.part is None for _, node in seen.outputs):
        raise DoesNotApply("what its output layer receives is not a sum of what its blocks add to one stream")
    if all(seen.anatomy.part_of(one) in (None, FEED_FORWARD) for one in seen.anatomy.weights):
        raise DoesNotApply("no product that mixes tokens was seen, so a block's mixer cannot be told from the rest")
    return sorted(reached, key=lambda node: -node.order)
