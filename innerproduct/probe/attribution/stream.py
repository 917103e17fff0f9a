"""Record every step of a pass that is linear in the stream, once each norm's scale is held, at the last position."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch.nn import Module

from innerproduct.probe.attention.heads import Heads
from innerproduct.probe.listener import COPIES, Listener, Place, Then, named, precise
from innerproduct.probe.products import layer_matrix

# If y = f(x) is linear, then direction · y = back(direction) · x.
Back = Callable[[Tensor], Tensor]
Part = tuple[int, bool]  # the block, and whether it is the mixer
_made = itertools.count()


@dataclass(eq=False)
class Node:
    value: Tensor  # [prompts, width]
    part: Part | None  # None on the stream itself
    inputs: list[tuple["Node", Back]] = field(default_factory=list)  # none where a part's own work begins
    bias: Tensor | None = None
    held: bool = False  # a scale that depends on the token was taken as fixed
    scaled: bool = False  # by something other than 1
    modules: list[Module] = field(default_factory=list)  # those that returned it, the innermost first
    layer: Module | None = None  # the plain layer that made it
    received: Tensor | None = None  # by that layer, or else by the outermost of the modules: [prompts, size]
    heads: int = 0  # how many lie side by side in what the layer received, if it is attention's last
    order: int = field(default_factory=lambda: next(_made))


def upstream(nodes: Iterable[Node]) -> list[Node]:
    """These and every node that leads to them, latest first."""
    reached, waiting = set[Node](), list(nodes)
    while waiting:
        if (node := waiting.pop()) not in reached:
            reached.add(node)
            waiting += [source for source, _ in node.inputs]
    return sorted(reached, key=lambda node: -node.order)


def same(direction: Tensor) -> Tensor:
    return direction


def centred(vectors: Tensor) -> Tensor:
    return vectors - vectors.mean(-1, keepdim=True)


class ResidualStream(Listener):
    def __init__(self, place: Place, heads: Heads, mask: Tensor) -> None:
        self.place, self.heads = place, heads
        self.prompts, self.length = mask.shape
        self.ends = (torch.tensor(range(self.prompts), device=mask.device), mask.sum(1) - 1)
        self._shapes = (mask.shape, (mask.numel(),))
        self._flat_ends = self.ends[0] * self.length + self.ends[1]
        self.width = 0
        self.outputs: list[tuple[int, Node | None]] = []  # of each block, in the order in which they ran
        self._nodes: WeakKeyDictionary[Any, dict[Any, Node]] = WeakKeyDictionary()  # by storage, which views share

    def by_token(self, tensor: Any) -> bool:
        return isinstance(tensor, Tensor) and tensor.shape[:-1] in self._shapes and tensor.is_floating_point()

    def at_ends(self, tensor: Tensor) -> Tensor:
        return tensor.flatten(0, -2).index_select(0, self._flat_ends)

    def node_of(self, tensor: Any) -> Node | None:
        return self._nodes.get(tensor.untyped_storage(), {}).get(_view(tensor)) if self.by_token(tensor) else None

    def begin(self, x: Tensor | None) -> None:
        """With what enters the first block."""
        if x is not None and self.by_token(x):
            self.width = x.shape[-1]
            self._keep(x, None)

    def leave(self, module: Module, x: Tensor | None, y: Tensor | None) -> None:
        if module in self.place.numbers:
            self.outputs.append((self.place.numbers[module], self._found(y) if self._fits(y) else None))
            return
        if y is None or not self.by_token(y):
            return
        layer = layer_matrix(module)
        if self.place.past_blocks and layer is not None and (before := self.node_of(x)):
            bias = None if module.bias is None else precise(module.bias)  # type: ignore[arg-type]
            self._linear(y, [(before, lambda direction: direction @ precise(layer))], bias=bias)
        elif self.place.block is not None and self._fits(y):
            node = self._found(y) if layer is None else self._keep(y, self._part())
            node.modules.append(module)
            if x is None or not self.by_token(x):
                return
            if layer is not None:
                # A gate that is worked out after the attention can be of the same size, but it reads the stream.
                reads_stream = (read := self.node_of(x)) and not read.part
                node.layer, node.heads = module, 0 if reads_stream else self.heads.claim(x.shape[-1])
            if node.layer in (None, module) and (node.heads or self.heads.works):
                node.received = self.at_ends(x).cpu()

    def call(self, name: str, arguments: Sequence[Any], keywords: dict[str, Any]) -> Then:
        if not self.width or not arguments:
            return None
        if name in ("add", "sub", "mul", "div") and len(arguments) == 2 and not keywords:
            x, other = arguments if self._fits(arguments[0]) or name in ("sub", "div") else arguments[::-1]
            return self._arithmetic(name, x, other) if self._fits(x) else None
        if name in ("layer_norm", "rms_norm") and self._fits(arguments[0]):
            names = "input normalized_shape weight " + ("bias eps" if name == "layer_norm" else "eps")
            return self._norm(name == "layer_norm", named(names, arguments, keywords))
        # A clamp guards against overflow. Should it ever bite, the parts will not add up, and that is reported.
        if (name in COPIES or name == "clamp") and (node := self.node_of(arguments[0])):
            return lambda y: None if self.node_of(y) else self._linear(y, [(node, same)])
        return None

    def _arithmetic(self, name: str, x: Tensor, other: Any) -> Then:
        if self._fits(other):
            if name in ("mul", "div"):
                return None
            terms: list[tuple[Node, Back]] = [(self._found(x), same)]
            terms.append((self._found(other), same if name == "add" else torch.neg))
            return lambda y: self._linear(y, terms)
        one_a_token = self.by_token(other) and other.shape[-1] == 1
        if one_a_token:
            by = precise(self.at_ends(other))
        elif isinstance(other, Tensor) and other.numel() in (1, x.shape[-1]):
            by = precise(other).flatten()
        elif isinstance(other, int | float):
            by = torch.tensor(other, dtype=torch.float64)
        else:
            return None
        node = self._found(x)
        if name in ("mul", "div"):
            factor = by if name == "mul" else 1 / by
            kind = {"held": one_a_token, "scaled": bool((by != 1).any())}
            return lambda y: self._linear(y, [(node, lambda direction: direction * factor)], **kind)
        if one_a_token:  # a norm that is written out takes its mean away like this
            return (lambda y: self._linear(y, [(node, centred)])) if name == "sub" else None
        return lambda y: self._linear(y, [(node, same)], bias=by if name == "add" else -by)

    def _norm(self, centres: bool, given: dict[str, Any]) -> Then:
        node, first = self._found(given["input"]), centred if centres else same
        epsilon = torch.finfo(node.value.dtype).eps if given["eps"] is None else given["eps"]
        scale = (first(node.value.double()).square().mean(-1, keepdim=True) + epsilon).rsqrt()
        gain = 1 if given["weight"] is None else precise(given["weight"])
        bias = None if given.get("bias") is None else precise(given["bias"])
        inputs: list[tuple[Node, Back]] = [(node, lambda direction: first(direction * gain) * scale)]
        return lambda y: self._linear(y, inputs, bias=bias, held=True)

    def _fits(self, tensor: Any) -> bool:
        return self.by_token(tensor) and (tensor.shape[-1] == self.width or self.node_of(tensor) is not None)

    def _part(self) -> Part:
        block = self.place.block
        return max(self.place.anatomy.blocks) if block is None else block, self.place.mixing

    def _found(self, tensor: Any) -> Node:
        return self.node_of(tensor) or self._keep(tensor, self._part())

    def _linear(self, y: Any, inputs: list[tuple[Node, Back]], **more: Any) -> None:
        if self.by_token(y):
            parts = [node.part for node, _ in inputs]
            self._keep(y, None if None in parts else parts[0], inputs=inputs, **more)

    def _keep(self, tensor: Tensor, part: Part | None, **more: Any) -> Node:
        node = Node(self.at_ends(tensor).cpu(), part, **more)
        self._nodes.setdefault(tensor.untyped_storage(), {})[_view(tensor)] = node
        return node


def _view(tensor: Tensor) -> tuple[int, int, int]:
    """The version rises with each change in place."""
    return int(tensor.storage_offset()), tensor.shape[-1], tensor._version
