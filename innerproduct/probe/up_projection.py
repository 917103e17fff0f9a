"""Catch the first block's widening matrix at work."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from torch import Tensor

from innerproduct.probe.products import Product, SeenEnough
from innerproduct.probe.structure import FeedForward

if TYPE_CHECKING:
    from innerproduct.probe.model import Model


def catch_widening(model: Model, prompt: list[int]) -> Product:
    """x and y are [1, tokens, size], the last token last. An expert has seen only some of the tokens."""
    anatomy = model.anatomy(prompt)
    part = anatomy.feed_forward()
    if part.router is None:
        return _as_batch(catch(model, [prompt], part.widening.name), 1)
    last_token = catch(model, [prompt], part.router.name).x.flatten(0, -2)[-1]
    caught: list[Product] = []

    def keep_last_tokens_expert(product: Product) -> None:
        operation = product.operation
        if anatomy.block_of(operation.module) == part.block and _is_expert_of(part, product):
            x, y = product.x.flatten(0, -2), product.y.flatten(0, -2)
            is_last = _same_direction(x, last_token)
            if is_last.any():
                order = is_last.int().argsort(stable=True)
                caught.append(replace(product, x=x[order][None], y=y[order][None]))
                raise SeenEnough

    model.watch([prompt], keep_last_tokens_expert)
    if not caught:
        raise RuntimeError("no expert of the first block received the last token's vector")
    return caught[0]


def catch_batch(model: Model, prompt: list[int], prompts: list[list[int]]) -> Product:
    """Several prompts through the one's matrix. A router would scatter them, so an expert is here given every token."""
    part = model.anatomy(prompt).feed_forward()
    if part.router is None:
        return _as_batch(catch(model, prompts, part.widening.name), len(prompts))
    matrix = catch_widening(model, prompt)
    x = catch(model, prompts, part.router.name).x.to(matrix.weight.dtype)
    return _as_batch(replace(matrix, x=x, bias=None, y=x @ matrix.weight.T), len(prompts))


def catch(model: Model, prompts: list[list[int]], parameter: str) -> Product:
    caught: list[Product] = []

    def keep(product: Product) -> None:
        if product.operation.name == parameter:
            caught.append(product)
            raise SeenEnough

    model.watch(prompts, keep)
    return caught[0]


def _is_expert_of(part: FeedForward, product: Product) -> bool:
    operation = product.operation
    sizes_match = (operation.inputs, operation.outputs) == (part.widening.inputs, part.widening.outputs)
    return sizes_match and part.router is not None and operation.name != part.router.name


def _same_direction(rows: Tensor, vector: Tensor) -> Tensor:
    """Some models scale or normalise a vector between the router and the expert; NaN is taken to match."""
    same = (rows == vector.to(rows.dtype)).all(1)
    cosines = (rows.float() @ vector.float()) / (rows.float().norm(dim=1) * vector.float().norm())
    return same if same.any() else (cosines > 0.9999) | vector.isnan().any()


def _as_batch(product: Product, prompts: int) -> Product:
    x, y = product.x, product.y
    return replace(product, x=x.reshape(prompts, -1, x.shape[-1]), y=y.reshape(prompts, -1, y.shape[-1]))
