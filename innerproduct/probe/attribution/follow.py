"""One pass with every listener on. The steps that read the same prompt share it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.nn import Module

from innerproduct.base.errors import DoesNotApply
from innerproduct.probe.attention.by_hand import Attended
from innerproduct.probe.attention.heads import Heads
from innerproduct.probe.attribution.diagram import BlockDiagram, Diagram
from innerproduct.probe.attribution.stream import Node, ResidualStream, upstream
from innerproduct.probe.listener import Listener, Place, Then, first_tensor, listening
from innerproduct.probe.scoring import scores_at
from innerproduct.probe.structure import FEED_FORWARD, Anatomy

if TYPE_CHECKING:
    from innerproduct.probe.model import Model


@dataclass(frozen=True)
class Followed:
    anatomy: Anatomy
    scores: Tensor  # [prompts, vocabulary], the model's own
    h: Node | None  # what the output layer received
    outputs: list[tuple[int, Node | None]]  # the stream after each block
    ending: list[Callable[[Tensor], Tensor]]  # what lies between the last block and the output layer
    attended: list[Attended]
    diagram: BlockDiagram | None
    calls: Counter[Module]  # how often each module ran
    attention_modules: list[tuple[int | None, Module]]

    def path(self) -> list[Node]:
        """Every node that leads to the output layer, latest first, where the stream is a sum that can be split."""
        nodes, anatomy = upstream([self.h] if self.h else []), self.anatomy
        if [block for block, _ in self.outputs] != list(anatomy.blocks):
            raise DoesNotApply("its blocks do not run once each, in order")
        if not all(node and node.part is None for _, node in self.outputs) or {n for _, n in self.outputs} - {*nodes}:
            raise DoesNotApply("what its output layer receives is not a sum of what its blocks add to one stream")
        if all(anatomy.part_of(product) in (None, FEED_FORWARD) for product in anatomy.weights):
            raise DoesNotApply("no product that mixes tokens was seen, so a block's mixer cannot be told from the rest")
        return nodes


class Ending(Listener):
    def __init__(self, place: Place, stream: ResidualStream, head: Module | None) -> None:
        self.place, self.stream, self.head = place, stream, head
        self.steps: list[Callable[[Tensor], Tensor]] = []
        self.h: Node | None = None
        self._inside: Module | None = None

    def enter_ending(self, module: Module, x: Tensor | None) -> None:
        if module is self.head:
            self.h, self.place.past_blocks = self.stream.node_of(x), False
        elif self._inside is None and not any(part is self.head for part in module.modules()):
            self._inside = module
            self.steps.append(module)

    def leave(self, module: Module, x: Tensor | None, y: Tensor | None) -> None:
        if module is self._inside:
            self._inside = None

    def call(self, name: str, arguments: Sequence[Any], keywords: dict[str, Any]) -> Then:
        between = self.place.past_blocks and self._inside is None and name in ("mul", "div")
        if between and isinstance(by := arguments[-1], int | float) and self.stream.node_of(arguments[0]):
            self.steps.append(lambda x: getattr(torch, name)(x, by))
        return None


def follow(model: Model, prompts: list[list[int]], anatomy: Anatomy, in_detail: bool = False) -> Followed:
    """`in_detail` takes one prompt. It also works each attention by hand, and draws a block."""
    if not anatomy.blocks:
        raise DoesNotApply("no stack of blocks was seen to run in this model")
    ids, mask = model.batch_of(*prompts)
    place = Place(anatomy)
    heads = Heads(place, mask, works=in_detail)
    stream = ResidualStream(place, heads, mask)
    ending = Ending(place, stream, model.module.get_output_embeddings())
    diagram = Diagram(place, [*anatomy.attending_blocks, *anatomy.blocks][0])
    with ExitStack() as stack:
        stack.enter_context(_on_entering(anatomy.blocks[min(anatomy.blocks)], stream.begin))
        stack.enter_context(_on_entering(anatomy.blocks[diagram.block], diagram.begin))
        stack.enter_context(listening(model.module, place, [heads, stream, ending, *[diagram] * in_detail]))
        scores = scores_at(model, ids, mask, stream.ends)
    drawn = diagram.numbers() if in_detail else None
    return Followed(
        anatomy, scores, ending.h, stream.outputs, ending.steps, heads.attended, drawn, place.calls, heads.modules
    )


@contextmanager
def _on_entering(block: Module, begin: Callable[[Tensor | None], None]) -> Iterator[None]:
    def hook(_: Module, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        with torch._C.DisableTorchFunction():
            begin(first_tensor([*arguments, *keywords.values()]))

    with block.register_forward_pre_hook(hook, with_kwargs=True):
        yield


def logit_lens(model: Model, prompt: list[int]) -> Tensor:
    out, seen = model.read_out(prompt), model.follow(prompt)
    if not out.scores.isfinite().all():
        raise DoesNotApply("some scores are not finite")
    streams = [node.value for _, node in seen.outputs if node]
    if len(streams) != len(seen.anatomy.blocks):
        raise DoesNotApply("its blocks do not each hand on one vector for each token")

    h = torch.stack(streams, 1).to(out.h.device)  # [1, blocks, width]
    try:
        for step in seen.ending:
            h = step(h)
    except TypeError:
        raise DoesNotApply("what follows its last block reads more than that block's stream") from None
    h = h[0].to(out.h.dtype)
    allowed = max(1e-4, 4 * torch.finfo(model.dtype).eps) * out.h.float().norm()
    if h[-1].shape != out.h.shape or not (h[-1] - out.h).float().norm() <= allowed:
        raise DoesNotApply("reading the last block in this way does not give the model's own scores")
    products = h @ out.table.T
    scores = [products, *(result for _, _, result in out.finish(products))][-1][:, : len(out.scores)].float()
    scores[-1] = out.scores  # the same but for rounding, which could break a tie the other way
    if not scores.isfinite().all():
        raise DoesNotApply("some scores are not finite when an early block is read")
    return scores
