"""Scores with one square matrix transposed, for many matrices in one forward pass."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor

from innerproduct.model import Anatomy, Model, Square, layer_matrix, replaced

# Bounds the activations of one pass.
BATCH_TOKENS = 512


def flip_alone(model: Model, prompt: list[int], square: Square) -> Tensor:
    """The plain way: transpose the stored numbers, run, and put them back."""
    parameter, size = model.module.get_parameter(square.operation.name), square.operation.inputs
    matrix = parameter if parameter.shape == (size, size) else parameter.view(-1, size, size)[square.piece]
    stored = matrix.clone()
    try:
        matrix.copy_(stored.T)
        return model.scores(prompt)
    finally:
        matrix.copy_(stored)


def flip_each(model: Model, prompt: list[int], squares: list[Square]) -> Iterator[tuple[Square, Tensor, Tensor]]:
    """Each matrix, the scores with it flipped, and the unflipped scores from the same kind of pass."""
    anatomy, unflipped = model.anatomy(prompt), model.read_out(prompt).scores
    layers = _plain_layers(model, anatomy, len(prompt))
    together = [square for square in squares if square.operation.name in layers]
    alone = [square for square in squares if square.operation.name not in layers]
    size = BATCH_TOKENS // len(prompt)
    if size < 2 or len(squares) == 1:
        alone, together = squares, []
    for start in range(0, len(together), max(size, 1)):
        some = together[start : start + size]
        scores = _flip_together(model, prompt, layers, [square.operation.name for square in some])
        if scores is not None and _close(scores[0], unflipped):
            yield from ((square, row, scores[0]) for square, row in zip(some, scores[1:], strict=True))
        else:  # this model's batch rows are not laid out as expected, or affect each other
            alone += some
    yield from ((square, flip_alone(model, prompt, square), unflipped) for square in alone)


def _plain_layers(model: Model, anatomy: Anatomy, tokens: int) -> dict[str, Any]:
    """By parameter, in running order: the layers that every token passes once, and that own their matrix alone."""
    uses = Counter(operation.name for operation in anatomy.weights)
    owners = Counter(id(parameter) for _, parameter in model.module.named_parameters(remove_duplicate=False))
    layers = {}
    for operation in anatomy.weights:
        layer = model.module.get_submodule(operation.module)
        plain = layer_matrix(layer) is not None and operation.name == f"{operation.module}.weight"
        special = operation is anatomy.head or operation.name in anatomy.routing or operation.name in anatomy.routers
        if plain and not special and operation.rows == tokens and uses[operation.name] == owners[id(layer.weight)] == 1:
            layers[operation.name] = layer
    return layers


def _flip_together(model: Model, prompt: list[int], layers: dict[str, Any], flipped: list[str]) -> Tensor | None:
    """Batch row 0 is left alone, and row i gets the transpose of the i-th matrix."""
    batch = len(flipped) + 1
    with ExitStack() as stack:
        distinct = 1
        for name, layer in layers.items():
            flips = name in flipped
            stack.enter_context(replaced(layer, "forward", _staggered(layer, batch, distinct, flips)))
            distinct += flips
        try:
            return model.forward(*model.batch_of(*[prompt] * batch), last_only=True)
        except _OtherLayout:
            return None


class _OtherLayout(Exception):
    pass


def _staggered(layer: Any, batch: int, distinct: int, flips: bool) -> Callable[[Tensor], Tensor]:
    """Rows whose flip is still to come equal row 0, so only the first `distinct` rows are multiplied."""
    forward = layer.forward

    def staggered(x: Tensor) -> Tensor:
        if x.shape[0] % batch or (x.ndim > 2 and x.shape[0] != batch):
            raise _OtherLayout
        rows = x.reshape(batch, -1, x.shape[-1])
        y = forward(rows[:distinct])
        if not isinstance(y, Tensor):
            raise _OtherLayout
        y = torch.cat([y, y[:1].expand(batch - distinct, -1, -1)])
        if flips:
            stored = layer.weight.data
            try:
                layer.weight.data = stored.T.contiguous()
                y[distinct] = forward(rows[:1])[0]
            finally:
                layer.weight.data = stored
        return y.reshape(*x.shape[:-1], -1)

    return staggered


def _close(batched: Tensor, alone: Tensor) -> bool:
    tolerance = max(1e-3, 16 * torch.finfo(alone.dtype).eps)
    return bool((batched.float() - alone.float()).norm() <= tolerance * alone.float().norm())
