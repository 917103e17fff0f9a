"""How the vector that enters the first block differs from the token's row in the embedding table."""

from contextlib import suppress
from typing import Any

import torch
from torch import Tensor

from innerproduct.model import Anatomy, Model, SeenEnough
from innerproduct.model import operations as kinds


def describe_lookup(model: Model, token: int) -> dict[str, Any]:
    """`changes` holds any of: scaled, projected, normalised, position added, transformed. None if unseen."""
    anatomy = model.any_anatomy(token)
    other = next(row for row in model.row_lengths.nan_to_num(0, 0, 0).topk(2).indices.tolist() if row != token)
    entering = _entering(model, anatomy, [[token] * 3, [other] * 3])
    mixes_outside = any(operation.kind == kinds.ATTENTION for operation in anatomy.in_block(None))
    if entering is None or mixes_outside or not entering.isfinite().all():
        return {"changes": None, "scale": None}
    rows = model.table[[token, other]].float()
    noise = max(1e-5, 2 * torch.finfo(model.dtype).eps) * entering[:, 0].norm()
    first_block = f"{anatomy.stack}.{next(iter(anatomy.blocks))}"
    ran = list(anatomy.trace.ran)
    before = ran[: ran.index(first_block)]

    changes, scale = [], None
    if anatomy.weights[0].module in before:
        changes.append("projected")
    if any("norm" in type(model.module.get_submodule(name)).__name__.lower() for name in before):
        changes.append("normalised")
    if not changes:
        # The difference between two tokens at one position is free of anything that the position adds.
        seen, stored = entering[0, 0] - entering[1, 0], rows[0] - rows[1]
        factor = float(seen @ stored / (stored @ stored)) if len(seen) == len(stored) else None
        if factor is None or (seen - factor * stored).norm() > noise:
            changes.append("transformed")
        elif (seen - stored).norm() > noise:
            changes, scale = ["scaled"], factor
    if (entering[0] - entering[0, 0]).norm() > noise / 8:
        changes.append("position added")
    if not changes and (entering[0, 0] - rows[0]).norm() > noise:
        changes.append("transformed")
    return {"changes": changes, "scale": scale}


def _entering(model: Model, anatomy: Anatomy, prompts: list[list[int]]) -> Tensor | None:
    """[prompts, tokens, width]"""
    caught: list[Tensor] = []

    def catch(_: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        caught.extend(value for value in [*arguments, *keywords.values()][:1] if isinstance(value, Tensor))
        raise SeenEnough

    for block in list(anatomy.blocks.values())[:1]:
        with block.register_forward_pre_hook(catch, with_kwargs=True), suppress(SeenEnough):
            model.forward(*model.batch_of(*prompts))
    fits = caught and caught[0].ndim == 3 and caught[0].shape[:2] == (len(prompts), len(prompts[0]))
    return caught[0].float() if fits else None
