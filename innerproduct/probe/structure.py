"""A model's blocks, routers and feed-forward part, worked out from what ran. No layer is known by its name."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch

from innerproduct.base.errors import DoesNotApply
from innerproduct.probe import operations as kinds
from innerproduct.probe.operations import Operation, Trace, inside

ATTENTION, MIXER, FEED_FORWARD = "attention", "other token mixing", "feed-forward"


@dataclass(frozen=True)
class Routing:
    router: Operation
    chosen: int  # 0 where the choice does not say


@dataclass(frozen=True)
class FeedForward:
    block: int
    widening: Operation
    narrowing: Operation | None
    router: Operation | None  # where the widening matrix is a routed expert's


@dataclass(frozen=True)
class Square:
    name: str
    operation: Operation
    piece: int


@dataclass(frozen=True)
class BlockKind:
    label: str
    blocks: list[int]


class Anatomy:
    def __init__(self, model: Any, trace: Trace) -> None:
        self.model = model
        self.trace = trace
        self.weights = trace.of_kind(kinds.WEIGHT)
        if not self.weights:
            raise RuntimeError("the tracer saw no weight matrix multiply anything in this model")
        self.head = self.weights[-1]
        self.stack, self.blocks = _find_blocks(model, trace)
        self._by_block: dict[int | None, list[Operation]] = {}
        for operation in trace.operations:
            self._by_block.setdefault(self.block_of(operation.module), []).append(operation)
        self.routing = self._find_routing()
        self.routers = {routing.router.name for routing in self.routing.values()}

    def block_of(self, name: str) -> int | None:
        if not self.blocks or not name.startswith(self.stack + "."):
            return None
        return int(name[len(self.stack) + 1 :].partition(".")[0])

    def in_block(self, block: int | None) -> list[Operation]:
        return self._by_block.get(block, [])

    def local_name(self, name: str) -> str:
        """Without the block's own prefix: the same in every block of a kind."""
        return name if self.block_of(name) is None else name[len(self.stack) + 1 :].partition(".")[2]

    def name_of(self, operation: Operation, piece: int | None = None) -> str:
        """A tied output layer goes by its own module, since its parameter is named for the embedding."""
        is_head = (operation.module, operation.name) == (self.head.module, self.head.name)
        tied = is_head and operation.module and not inside(operation.name, operation.module)
        return operation.module if tied else operation.matrix_name(piece)

    @cached_property
    def after_head(self) -> list[Operation]:
        """What the model does to every score after the output layer."""
        position = [operation is self.head for operation in self.trace.operations].index(True)
        return [operation for operation in self.trace.operations[position:] if operation.kind == kinds.SCALAR]

    @property
    def soft_capped(self) -> bool:
        return any(operation.name == "tanh" for operation in self.after_head)

    @cached_property
    def attending_blocks(self) -> list[int]:
        attending = {self.block_of(operation.module) for operation in self.trace.of_kind(kinds.ATTENTION)}
        return [block for block in self.blocks if block in attending]

    def feed_forward_modules(self, block: int) -> list[torch.nn.Module]:
        """The block's children that multiply weights and do not mix tokens."""
        products = [operation for operation in self.in_block(block) if operation.kind == kinds.WEIGHT]
        names = [self._child(product) for product in products if self.part_of(product) == FEED_FORWARD]
        return [self.blocks[block].get_submodule(name) for name in dict.fromkeys(names) if name]

    @property
    def unknown_operations(self) -> list[str]:
        return sorted({operation.name for operation in self.trace.of_kind(kinds.UNKNOWN)})

    def square_matrices(self) -> list[Square]:
        """Those that the prompt used, in running order."""
        found: dict[tuple[str, int], Square] = {}
        for operation in self.weights:
            if operation.inputs == operation.outputs > 1:
                for piece in range(operation.pieces) if operation.piece is None else [operation.piece]:
                    found.setdefault((operation.name, piece), Square(self.name_of(operation, piece), operation, piece))
        return list(found.values())

    def part_of(self, operation: Operation) -> str | None:
        """What the block's child that ran this operation does."""
        block = self.block_of(operation.module)
        return None if block is None else self._parts[block, self._child(operation)]

    def _child(self, operation: Operation) -> str:
        return self.local_name(operation.module).partition(".")[0]

    @cached_property
    def _parts(self) -> dict[tuple[int | None, str], str]:
        seen: dict[tuple[int | None, str], set[str]] = {}
        for operation in self.trace.operations:
            seen.setdefault((self.block_of(operation.module), self._child(operation)), set()).add(operation.kind)
        return {
            child: ATTENTION
            if kinds.ATTENTION in ran
            else MIXER
            if ran & {kinds.MIXING, kinds.CONVOLUTION}
            else FEED_FORWARD
            for child, ran in seen.items()
        }

    def _find_routing(self) -> dict[str, Routing]:
        """For each stack of experts: the product that scored them, and how many were chosen."""
        found: dict[str, Routing] = {}
        for operations in self._by_block.values():
            dense, routing = None, None
            for operation in operations:
                if operation.kind == kinds.CHOICE and dense:
                    routing = Routing(dense, int(operation.value))
                elif operation.kind == kinds.WEIGHT and not self._is_one_of_many(operation, routing):
                    dense = operation
                elif operation.kind == kinds.WEIGHT and routing and routing.router.outputs >= operation.pieces:
                    found[operation.name] = routing
        return found

    def _is_one_of_many(self, operation: Operation, routing: Routing | None) -> bool:
        # Experts are one stacked parameter, or else numbered modules beside their router.
        numbered = any(part.isdecimal() for part in self.local_name(operation.name).split("."))
        beside = routing is not None and self._child(operation) == self._child(routing.router)
        return operation.pieces > 1 or (numbered and beside)

    @cached_property
    def block_kinds(self) -> list[BlockKind]:
        layer_types = getattr(self.model.config.get_text_config(), "layer_types", None) or []
        groups: dict[Any, list[int]] = {}
        for index, block in self.blocks.items():
            shapes = tuple((name, parameter.shape) for name, parameter in block.named_parameters())
            # Which experts run depends on the tokens, not on the block.
            ran = tuple(
                (operation.kind, self.local_name(operation.module), operation.multiply_adds)
                for operation in self.in_block(index)
                if operation.multiply_adds and operation.name not in self.routing
            )
            stated = str(layer_types[index]) if len(layer_types) == len(self.blocks) > index else ""
            groups.setdefault((stated, shapes, ran), []).append(index)
        labels = [self._label(key[0], blocks[0]) for key, blocks in groups.items()]
        return [
            BlockKind(label if labels.count(label) == 1 else f"{label} (as block {blocks[0]})", blocks)
            for label, blocks in zip(labels, groups.values(), strict=True)
        ]

    def _label(self, stated: str, block: int) -> str:
        ran = self.in_block(block)
        seen = {operation.kind for operation in ran}
        mixers = {kinds.ATTENTION: "attention", kinds.MIXING: "recurrent", kinds.CONVOLUTION: "convolution"}
        label = stated.replace("_", " ") or next((name for kind, name in mixers.items() if kind in seen), "plain")
        return label + (" with experts" if any(operation.name in self.routing for operation in ran) else "")

    def feed_forward(self) -> FeedForward:
        """The first block's feed-forward part: its children that multiply weights and do not mix tokens."""
        for block in self.blocks:
            part = [
                operation
                for operation in self.in_block(block)
                if operation.kind == kinds.WEIGHT
                and self.part_of(operation) == FEED_FORWARD
                and operation.name not in self.routers
            ]
            dense = [operation for operation in part if operation.name not in self.routing]
            paired = [operation for operation in dense if _narrowing(operation, dense)]
            routed = [operation for operation in part if operation.name in self.routing]
            # Small side matrices can run first, as in hyper-connections. The real one widens the stream itself.
            on_stream = [product for product in paired if product.inputs == self.head.inputs]
            widens = [product for product in on_stream or paired if product.outputs > product.inputs]
            if widening := next(iter(widens or on_stream or routed or paired), None):
                routing = self.routing.get(widening.name)
                narrowing = _narrowing(widening, routed if routing else dense)
                return FeedForward(block, widening, narrowing, routing.router if routing else None)
        raise DoesNotApply("this model has no feed-forward part: every matrix in its blocks helps to mix tokens")


def _narrowing(widening: Operation, part: list[Operation]) -> Operation | None:
    """The matrix that leads back. A fused gate-and-up matrix gives twice as many numbers as that one takes."""
    later = part[[operation is widening for operation in part].index(True) + 1 :]
    fitting = [
        operation
        for operation in later
        if operation.outputs == widening.inputs
        and widening.outputs in (operation.inputs, 2 * operation.inputs)
        and operation.name != widening.name
    ]
    siblings = [product for product in fitting if _parent(product) == _parent(widening)]
    return siblings[-1] if siblings else next(iter(fitting), None)


def _parent(operation: Operation) -> str:
    return operation.matrix_name().rpartition(".")[0]


def _find_blocks(model: torch.nn.Module, trace: Trace) -> tuple[str, dict[int, torch.nn.Module]]:
    """The list of modules that ran and holds the most parameters."""
    lists = {
        name: {index: block for index, block in enumerate(module) if f"{name}.{index}" in trace.ran}
        for name, module in model.named_modules()
        if isinstance(module, torch.nn.ModuleList)
    }
    sizes = {
        name: sum(parameter.numel() for block in blocks.values() for parameter in block.parameters())
        for name, blocks in lists.items()
    }
    largest = max(sizes, key=sizes.__getitem__, default="")
    return largest, lists.get(largest, {})
