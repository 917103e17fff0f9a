"""The same tokens in another order: what the model then expects, and how a position enters with its token."""

from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor

from innerproduct.model import LONG_PROMPT, Model
from innerproduct.step import DoesNotApply, Result

from ._position import draws_attention

NOTICED = 0.01  # in the logarithm of a chance, which is about 1% of it


def measure(model: Model, prompt: str, target: str, *, rival: str | None = None) -> Result:
    example = model.tokens.example(prompt, target, rival)
    ids = example.prompt
    start = int(ids[0] == model.tokenizer.bos_token_id)
    turned = [*ids[:start], *reversed(ids[start:-1]), ids[-1]]
    if len(ids) <= start + 2 or turned == ids:
        raise DoesNotApply("the tokens before the prompt's last read the same in both directions")
    if len(ids) > LONG_PROMPT:
        raise DoesNotApply(f"it keeps every attention weight, so it takes prompts of up to {LONG_PROMPT} tokens")

    looked_up: list[Tensor] = []  # from any table besides the tokens' own
    tables = [part for part in model.module.modules() if isinstance(part, torch.nn.Embedding)]
    with ExitStack() as hooks:
        for table in (table for table in tables if table is not model.module.get_input_embeddings()):
            hooks.enter_context(table.register_forward_hook(lambda _, __, rows: looked_up.append(rows.clone())))
        sites = [site for site in model.sites if site[0] == "pattern" or site == ("resid_pre", 0)]
        logits, cache = model.run_with_cache([ids, turned], sites=sites)
    chances = logits[:, -1].cpu().double().softmax(1)
    if chances.isnan().any():
        raise DoesNotApply("some scores are not finite")

    on_first = [weights[:, :, -1, 0].float() for (name, _), weights in cache.items() if name == "pattern"]
    orders: list[dict[str, Any]] = [
        {
            "tokens": model.tokens.pieces(order),
            "top": model.tokens.text(int(chances[row].argmax())),
            "chance": float(chances[row, example.target.id]),
            "on_first_token": float(torch.cat(on_first, 1)[row].mean()) if on_first else None,
        }
        for row, order in enumerate((ids, turned))
    ]
    before, after = chances[:, example.target.id].log().tolist()
    change = abs(after - before)
    rounding = 4 * torch.finfo(model.dtype).eps * float(logits[:, -1].amax(1).abs().max())
    added = position_added(model, ids[-1], cache.get(("resid_pre", 0)), looked_up)
    both_drawn = bool(on_first) and all(draws_attention(order["on_first_token"], len(ids)) for order in orders)
    numbers = {
        "orders": orders,
        "added": added and {"position": len(ids) - 1, **added},
        "findings": {
            "moves": change > max(NOTICED, rounding),
            "hardly_moves": max(change, rounding) <= NOTICED,
            "cannot_tell": rounding > NOTICED and change <= rounding,
            "position_added": added is not None,
        },
        "first_token": {"findings": {"by_place": both_drawn and turned[0] != ids[0]}},
    }
    return Result(numbers, {"orders": orders})


def position_added(model: Model, token: int, entering: Tensor | None, looked_up: list[Tensor]) -> dict[str, Any] | None:
    """The first numbers of the sum, if what enters the first block is the token's row plus a row of another table."""
    row = model.table[token].float()
    for rows in looked_up:
        if entering is not None and rows.shape[-1] == entering.shape[-1] == len(row):
            place, own = rows.reshape(-1, len(row))[-1].float(), entering[0, -1].float()
            if ((row + place - own).abs() <= torch.finfo(model.dtype).eps * (row.abs() + place.abs())).all():
                return {"row": row[:3], "place": place[:3], "entering": own[:3]}
    return None
