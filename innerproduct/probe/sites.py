"""Where each activation passes through a model's modules. It is found once, from a followed pass."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.nn import Module

from innerproduct.base.errors import DoesNotApply
from innerproduct.probe.attribution.follow import Followed, follow
from innerproduct.probe.attribution.stream import Node, Part, upstream
from innerproduct.probe.hooks import NAMES, Input, Output, Pattern, Site, Sites, Tap

if TYPE_CHECKING:
    from innerproduct.probe.model import Model

# What a branch adds to the stream is a sum of these: a module's output times a factor. None where no module gave it.
Term = tuple[Part, Module | None, Tensor]


def find_sites(model: Model) -> Sites:
    first, second = len(model.table) // 3, len(model.table) // 5
    anatomy = model.any_anatomy(first)
    if not anatomy.blocks:
        return Sites({})
    # Two rows of three, so that the batch cannot be taken for the positions.
    seen = follow(model, [[first, second, first], [second, first, first]], anatomy)
    found: dict[Site, list[Tap | None]] = defaultdict(list)
    for block, node in seen.outputs:
        on_stream = node is not None and node.part is None
        found["resid_pre", block].append(Input(anatomy.blocks[block]) if on_stream else None)
        found["resid_post", block].append(Output([(anatomy.blocks[block], None)]) if on_stream else None)
    for number, module in seen.attention_modules:
        found["pattern", number or 0].append(Pattern(module))
    with suppress(DoesNotApply):
        for site, tap in _in_branches(seen):
            found[site].append(tap)
    # Where there are two of a kind in a block, neither is the site.
    in_order = [(name, block) for block in anatomy.blocks for name in NAMES if len(found[name, block]) == 1]
    return Sites({site: tap for site in in_order if (tap := found[site][0])})


def _in_branches(seen: Followed) -> Iterator[tuple[Site, Tap | None]]:
    for node in seen.path():
        layer = node.layer if node.layer and seen.calls[node.layer] == 1 else None
        if node.part and node.heads:
            yield ("z", node.part[0]), Input(layer, node.heads) if layer else None
        elif node.part and not node.part[1] and not node.inputs:
            yield ("neurons", node.part[0]), Input(layer) if layer else None
        elif not node.part:
            ones = torch.ones(1, node.value.shape[1], dtype=torch.float64)
            branches = [(source, back(ones)) for source, back in node.inputs if source.part]
            terms = [term for source, factor in branches for term in _terms(seen, source, factor)]
            for block, mixes in dict.fromkeys(part for part, _, _ in terms):
                own = [(module, factor) for part, module, factor in terms if part == (block, mixes)]
                yield ("mixer_out" if mixes else "mlp_out", block), _output(seen, own)


def _terms(seen: Followed, node: Node, factor: Tensor) -> Iterator[Term]:
    """Back from the stream to the nearest modules, through factors that are the same for every token."""
    assert node.part
    parts = {source.part or node.part for source in upstream([node]) if not source.inputs}
    modules = [module for module in node.modules if seen.calls[module] == 1]
    if modules and len(parts) == 1:
        yield node.part, modules[-1], factor
    elif node.inputs and not node.held and node.bias is None:
        for source, back in node.inputs:
            yield from _terms(seen, source, back(factor))
    else:
        yield from ((part, None, factor) for part in parts)


def _output(seen: Followed, terms: list[tuple[Module | None, Tensor]]) -> Output | None:
    factors = {module: factor[0].float() for module, factor in terms if module and factor.all()}
    if len(factors) < len(terms):
        return None
    in_running_order = [module for module in seen.calls if module in factors]
    return Output([(module, None if (factors[module] == 1).all() else factors[module]) for module in in_running_order])
