"""One block as boxes, in the order in which each depends on the others."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NotRequired, TypedDict
from weakref import WeakKeyDictionary

from torch import Tensor
from torch.nn import Module, Parameter
from torch.utils._pytree import tree_leaves

from innerproduct.probe import operations as kinds
from innerproduct.probe.listener import FUSED_ATTENTION, PRODUCTS, Listener, Place, Then

NORMS = {"layer_norm", "rms_norm", "rsqrt"}
ACTIVATIONS = {"silu", "gelu", "relu", "sigmoid", "softplus", "tanh", "mish", "leaky_relu"}


class DrawnBox(TypedDict):
    kind: str
    label: str
    mixer: bool
    of: NotRequired[str]  # the matrix that it follows, where several stand side by side
    sizes: NotRequired[tuple[int, int]]


class Stage(TypedDict):
    """What happens from one sum to the next."""

    norm_on_stream: bool
    rows: list[list[DrawnBox]]  # boxes in one row do not depend on each other


class BlockDiagram(TypedDict):
    block: int
    stages: list[Stage]


@dataclass(eq=False)
class Box:
    kind: str  # stream, norm, matrix, convolution, attention, scan, activation or gate
    label: str
    before: "Box | None"
    stage: int  # how many sums the stream had been through when this branch left it
    depth: int
    mixing: bool = False
    sizes: tuple[int, int] | None = None
    on_stream: bool = False


class Diagram(Listener):
    """Each tensor is marked with the latest box that it depends on."""

    def __init__(self, place: Place, block: int) -> None:
        self.place, self.block = place, block
        self.attending = {
            product.module for product in place.anatomy.in_block(block) if product.kind == kinds.ATTENTION
        }
        self.boxes: dict[Any, Box] = {}
        self.sums: dict[int, Box] = {}
        self._marks: WeakKeyDictionary[Any, Box] = WeakKeyDictionary()  # by storage

    def begin(self, x: Tensor | None) -> None:
        if x is not None:
            self._marks[x.untyped_storage()] = Box("stream", "", None, 0, 0)

    def leave(self, module: Module, x: Tensor | None, y: Tensor | None) -> None:
        if self.place.numbers.get(module) == self.block and (box := self._mark_of(y)) and box.kind == "norm":
            box.on_stream = True

    def numbers(self) -> BlockDiagram:
        stages: list[Stage] = []
        for stage in sorted({box.stage for box in self.boxes.values()}):
            boxes = [box for box in self.boxes.values() if box.stage == stage]
            rows = [
                [_described(box, boxes) for box in boxes if box.depth == depth and not box.on_stream]
                for depth in sorted({box.depth for box in boxes if not box.on_stream})
            ]
            stages.append({"norm_on_stream": any(box.on_stream for box in boxes), "rows": rows})
        return {"block": self.block, "stages": stages}

    def call(self, name: str, arguments: Sequence[Any], keywords: dict[str, Any]) -> Then:
        if self.place.block != self.block:
            return None
        tensors = [leaf for leaf in tree_leaves((arguments, keywords)) if isinstance(leaf, Tensor)]
        # These take only a dtype or a shape from their other operand.
        tensors = tensors[:1] if name == "to" or name.endswith("_as") else tensors
        if name == "getitem" and isinstance(tensors[0], Parameter):
            return None  # an expert's matrix is a weight, though the tokens chose it
        marked = [(tensor, box) for tensor in tensors if (box := self._mark_of(tensor))]
        if not marked:
            return None

        def mark(result: Any) -> None:
            results = [leaf for leaf in tree_leaves(result) if isinstance(leaf, Tensor)]
            for tensor in tensors[:1] if name == "setitem" else results:
                self._marks[tensor.untyped_storage()] = self._box_for(name, tensors, marked, tensor)

        return mark

    def _mark_of(self, tensor: Tensor | None) -> Box | None:
        return None if tensor is None else self._marks.get(tensor.untyped_storage())

    def _box_for(self, name: str, operands: list[Tensor], marked: list[tuple[Tensor, Box]], result: Tensor) -> Box:
        boxes = [box for _, box in marked]
        latest = max(boxes, key=lambda box: (box.stage, box.depth))
        path, module = self.place.running[-1]
        if name == "add" and len(boxes) == 2 and sum(map(_carries, boxes)) == 1:
            stream, branch = boxes if _carries(boxes[0]) else boxes[::-1]
            stream.on_stream = True
            return self.sums.setdefault(branch.stage, Box("stream", "", None, stream.stage + 1, 0))
        if name in NORMS:
            return self._box("norm", "norm", latest)
        if name in ACTIVATIONS:
            return latest if latest.kind == "attention" else self._box("activation", "activation", latest)
        if name == "conv1d":
            return self._box("convolution", "convolution", latest)
        if name == FUSED_ATTENTION or (name in (*PRODUCTS, "einsum") and len(marked) > 1 and self.place.mixing):
            kind = "attention" if any(kinds.inside(path, parent) for parent in self.attending) else "scan"
            return self._box(kind, kind, latest)
        if name in (*PRODUCTS, "linear", "addmm", "mm") and len(marked) == 1 and result.ndim and [*module.parameters()]:
            return self._matrix(marked[0][0], operands, result, latest)
        whole_part = next(module.children(), None) is not None or any(weight.ndim > 1 for weight in module.parameters())
        if name == "mul" and whole_part and len(marked) == 2 and marked[0][0].shape == marked[1][0].shape:
            # Drawn only if a matrix or a convolution takes it: a scan multiplies like this at every token.
            before = latest.before if latest.kind == "gate" and latest.before else latest
            return Box("gate", "gate ⊙" if self.place.mixing else "gate ⊙ up", before, before.stage, before.depth + 1)
        return latest

    def _matrix(self, x: Tensor, operands: list[Tensor], y: Tensor, before: Box) -> Box:
        path, module = self.place.running[-1]
        # A layer's weight may be used without calling the layer, and may stand on the left.
        used = (name for name, weight in module.named_parameters() if "." in name and weight is operands[0])
        name = next(used, f"{path}.weight").rpartition(".")[0].rpartition(".")[2]
        side = -2 if x is operands[-1] and x.ndim > 1 else -1
        routes = any(router.rpartition(".")[0] == path for router in self.place.anatomy.routers)
        return self._box("matrix", "router" if routes else name, before, (x.shape[side], y.shape[side]))

    def _box(self, kind: str, label: str, before: Box, sizes: tuple[int, int] | None = None) -> Box:
        if before.kind == "gate" and before.before:
            drawn = kind in ("matrix", "convolution")
            before = self._box("gate", before.label, before.before) if drawn else before.before
        if before.kind == kind != "matrix":
            return before
        # Experts that do the same are drawn once.
        key = (re.sub(r"\.\d+", "", self.place.running[-1][0]), label, sizes, before)
        return self.boxes.setdefault(
            key, Box(kind, label, before, before.stage, before.depth + 1, self.place.mixing, sizes)
        )


def _carries(box: Box) -> bool:
    return box.kind == "stream" or (box.kind == "norm" and box.depth == 1)


def _described(box: Box, stage: list[Box]) -> DrawnBox:
    about: DrawnBox = {"kind": box.kind, "label": box.label, "mixer": box.mixing and box.kind != "norm"}
    if box.before and box.before.kind == "matrix" and box.kind in ("activation", "norm"):
        beside = [other for other in stage if other.depth == box.before.depth]
        if len(beside) > 1:
            about["of"] = box.before.label
    return {**about, "sizes": box.sizes} if box.sizes else about
