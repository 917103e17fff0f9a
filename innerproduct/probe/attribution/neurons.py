"""Each feed-forward neuron's share of the lead: its activation times its column's dot product with the direction."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from innerproduct.probe.attribution.lead import read_lead, weighted_rows
from innerproduct.probe.attribution.shares import directions_along, scores_to_split, shares_of_inputs
from innerproduct.probe.attribution.stream import Node
from innerproduct.probe.listener import precise
from innerproduct.probe.products import Product, watching
from innerproduct.probe.structure import Anatomy
from innerproduct.probe.tokens import Example

if TYPE_CHECKING:
    from innerproduct.probe.model import Model


@dataclass(frozen=True)
class Neurons:
    """What one matrix of a feed-forward part received at the last position."""

    block: int
    expert: str | None  # the matrix's name in its block, where the block has experts
    activations: Tensor
    shares: Tensor


def neuron_shares(model: Model, example: Example) -> Iterator[Neurons]:
    seen = model.follow(example.prompt)
    nodes, anatomy = seen.path(), seen.anatomy
    lead = read_lead(model, anatomy, nodes[0].value.double(), scores_to_split(model, example).cpu(), [example])
    routed = {anatomy.block_of(name) for name in anatomy.routing}
    for node, direction in directions_along(nodes, lead.direction):
        if not node.part or node.part[1] or node.received is None:
            continue
        if (block := node.part[0]) not in routed and node.layer:
            yield Neurons(block, None, node.received[0], shares_of_inputs(node, direction)[0])
        elif block in routed and node.modules[-1] in anatomy.feed_forward_modules(block):
            yield from _of_experts(model, anatomy, block, node, direction[0])


def _of_experts(model: Model, anatomy: Anatomy, block: int, node: Node, direction: Tensor) -> Iterator[Neurons]:
    """The last token goes through the part again, alone, so that every product seen is its own."""
    assert node.received is not None
    x, products = node.received[None].to(model.table.device), list[Product]()
    with watching(model.module, x, products.append):
        node.modules[-1](x)
    # An expert's last matrix is the one that leads back to the stream's width from something other than the token.
    width = len(direction)
    last = [p for p in products if len(p.weight) == width and not torch.equal(p.x.flatten(), x.flatten())]
    last = [p for p in last if p.x.numel() == p.weight.shape[1] and p.operation.name not in anatomy.routers]
    if not last:
        return
    # The routing weights are whatever makes the experts' outputs add up to the part's.
    outputs = torch.stack([precise(product.y).flatten() + _later_bias(model, product) for product in last], 1)
    added = node.value[0].double()
    weights = torch.linalg.lstsq(outputs, added[:, None], driver="gelsd").solution[:, 0]
    if (outputs @ weights - added).norm() <= max(1e-4, 8 * torch.finfo(model.dtype).eps) * added.norm():
        for product, weight in zip(last, weights, strict=True):
            activations = product.x.flatten().cpu()
            shares = weight * weighted_rows(direction, product.weight) * activations.double()
            yield Neurons(
                block, anatomy.local_name(anatomy.name_of(product.operation, product.piece)), activations, shares
            )


def _later_bias(model: Model, product: Product) -> Tensor | float:
    """Stacked experts add theirs after the product."""
    if product.bias is not None or not product.operation.bias:
        return 0.0
    return precise(model.module.get_parameter(product.operation.bias).view(-1, len(product.weight))[product.piece or 0])
