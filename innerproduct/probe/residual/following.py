"""One pass with every listener on. The steps that read the same prompt share it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch.nn import Module

from innerproduct.base.errors import DoesNotApply
from innerproduct.probe import operations as kinds
from innerproduct.probe.model import Model
from innerproduct.probe.residual.by_hand import Attended
from innerproduct.probe.residual.diagram import Diagram
from innerproduct.probe.residual.heads import Heads
from innerproduct.probe.residual.listening import Listener, Place, Then, first_tensor, listening
from innerproduct.probe.residual.stream import Node, ResidualStream
from innerproduct.probe.structure import Anatomy


@dataclass(frozen=True)
class Followed:
    anatomy: Anatomy
    scores: Tensor  # [prompts, vocabulary], the model's own
    h: Node | None  # what the output layer received
    outputs: list[tuple[int, Node | None]]  # the stream after each block
    ending: list[Callable[[Tensor], Tensor]]  # what lies between the last block and the output layer
    attended: list[Attended]
    diagram: dict[str, Any] | None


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


_latest: WeakKeyDictionary[Model, tuple[list[int], Followed]] = WeakKeyDictionary()


def follow_prompt(model: Model, prompt: list[int]) -> Followed:
    if model not in _latest or _latest[model][0] != prompt:
        _latest[model] = (prompt, follow(model, [prompt], model.anatomy(prompt), in_detail=True))
    return _latest[model][1]


def follow(model: Model, prompts: list[list[int]], anatomy: Anatomy, in_detail: bool = False) -> Followed:
    """`in_detail` takes one prompt. It also works each attention by hand, and draws a block."""
    if not anatomy.blocks:
        raise DoesNotApply("no stack of blocks was seen to run in this model")
    ids, mask = model.batch_of(*prompts)
    place = Place(anatomy)
    heads = Heads(place, mask, works=in_detail)
    stream = ResidualStream(place, heads, mask)
    ending = Ending(place, stream, model.module.get_output_embeddings())
    diagram = Diagram(place, [*attending_blocks(anatomy), *anatomy.blocks][0])
    with ExitStack() as stack:
        stack.enter_context(_on_entering(anatomy.blocks[min(anatomy.blocks)], stream.begin))
        stack.enter_context(_on_entering(anatomy.blocks[diagram.block], diagram.begin))
        stack.enter_context(listening(model.module, place, [heads, stream, ending, *[diagram] * in_detail]))
        scores = scores_at(model, ids, mask, stream.ends)
    drawn = diagram.numbers() if in_detail else None
    return Followed(anatomy, scores, ending.h, stream.outputs, ending.steps, heads.attended, drawn)


def attending_blocks(anatomy: Anatomy) -> list[int]:
    return [block for block in anatomy.blocks if any(one.kind == kinds.ATTENTION for one in anatomy.in_block(block))]


@torch.no_grad()
def scores_at(model: Model, ids: Tensor, mask: Tensor, places: tuple[Tensor, Tensor]) -> Tensor:
    """[places, vocabulary], for these rows and positions. The output layer is spared all other positions."""
    narrowed = False

    def narrow(_: Module, arguments: tuple[Any, ...]) -> tuple[Any, ...] | None:
        nonlocal narrowed
        narrowed = bool(arguments) and arguments[0].shape[:-1] == ids.shape
        return (arguments[0][places][None], *arguments[1:]) if narrowed else None

    with ExitStack() as stack:
        if (head := model.module.get_output_embeddings()) is not None:
            stack.enter_context(head.register_forward_pre_hook(narrow))
        scores = model.module(input_ids=ids, attention_mask=mask, use_cache=False).logits
    return scores[0] if narrowed else scores[places]


@contextmanager
def _on_entering(block: Module, begin: Callable[[Tensor | None], None]) -> Iterator[None]:
    def hook(_: Module, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        with torch._C.DisableTorchFunction():
            begin(first_tensor([*arguments, *keywords.values()]))

    with block.register_forward_pre_hook(hook, with_kwargs=True):
        yield
