"""Each weight product of a real forward pass, with the numbers that went in and came out."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes
from transformers import Conv1D

from innerproduct.probe.operations import WEIGHT, Operation, Trace
from innerproduct.probe.trace import Tracer


@dataclass(frozen=True)
class Product:
    operation: Operation
    piece: int | None
    x: Tensor  # [..., in]
    weight: Tensor  # [out, in], however it is stored
    bias: Tensor | None
    y: Tensor  # [..., out]
    whole_layer: bool = False  # x and y are a layer's own input and output, not just an operator's


class SeenEnough(Exception):
    """Raised by a watcher to spare the rest of the forward pass."""


def layer_matrix(module: torch.nn.Module | None) -> Tensor | None:
    """The [out, in] matrix that a plain layer promises to apply."""
    weight: Any = getattr(module, "weight", None)
    if isinstance(module, torch.nn.Linear) and weight.ndim == 2:
        return weight
    return weight.T if isinstance(module, Conv1D) else None


@contextmanager
def watching(model: torch.nn.Module, ids: Tensor, on_product: Callable[[Product], None]) -> Iterator[Trace]:
    """A plain layer is held to its promise: its own input, stored weight and final output are handed on, whatever it
    did inside. Where no such layer stands round a product, as with experts, the operator's operands are.
    """
    layers = {name: module for name, module in model.named_modules() if layer_matrix(module) is not None}
    within_layer: list[Product] = []

    def on_weight(operation: Operation, x: Tensor, matrix: Tensor, added: Tensor | None, y: Tensor) -> None:
        for product in _by_matrix(operation, x, matrix, added, y):
            (within_layer.append if operation.module in layers else on_product)(product)

    def after_layer(name: str, layer: Any, arguments: tuple[Any, ...], keywords: dict[str, Any], y: Any) -> None:
        x, weight = next(iter([*arguments, *keywords.values()]), None), layer_matrix(layer)
        products, within_layer[:] = within_layer[:], []
        if isinstance(x, Tensor) and weight is not None and _fits(x, weight, y):
            # A layer that multiplied nothing at all has broken its promise too.
            promised = Operation(WEIGHT, name, f"{name}.weight", inputs=weight.shape[1], outputs=len(weight))
            own = [seen.operation for seen in products if model.get_parameter(seen.operation.name) is layer.weight]
            products = [Product([*own, promised][0], 0, x, weight, layer.bias, y, whole_layer=True)]
        with _disable_current_modes():
            for product in products:
                on_product(product)

    with ExitStack() as stack, suppress(SeenEnough):
        for name, layer in layers.items():
            stack.enter_context(layer.register_forward_hook(partial(after_layer, name), with_kwargs=True))
        with Tracer(model, on_weight).watching(ids) as trace:
            yield trace


def _fits(x: Tensor, weight: Tensor, y: Any) -> bool:
    takes = x.numel() > 0 and x.shape[-1] == weight.shape[1]
    return takes and isinstance(y, Tensor) and y.shape == (*x.shape[:-1], len(weight))


def _by_matrix(operation: Operation, x: Tensor, matrix: Tensor, added: Tensor | None, y: Tensor) -> Iterator[Product]:
    y = y.clone()  # a bias may be added in place afterwards
    if matrix.ndim == 2:
        yield Product(operation, operation.piece, x, matrix.T, added, y)
    elif operation.piece is not None and added is None:
        yield Product(operation, operation.piece, x, matrix[0].T, None, y)
    else:
        for index in range(len(matrix)):
            bias = None if added is None else added.expand_as(y)[index]
            yield Product(operation, index % operation.pieces, x[index], matrix[index].T, bias, y[index])
