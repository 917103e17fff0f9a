"""A target of several tokens: the probability of all of it, and what the model itself would write."""

import torch
from torch import Tensor

from innerproduct.model import Model
from innerproduct.step import DoesNotApply, Result

WRITTEN = 4


def measure(model: Model, prompt: str, target: str, *, rival: str | None = None) -> Result:
    example = model.tokens.example(prompt, target, rival)
    ids, pieces = example.prompt, example.target.ids
    room = (model.tokens.context or torch.inf) - len(ids) + 1
    if len(pieces) > room:
        raise DoesNotApply("the prompt and the target together are longer than the model's context")

    known = scores_after(model, ids, pieces[:-1])  # the scores that follow the prompt and these further tokens
    known[()] = model.read_out(ids).scores
    logs = torch.stack([known[tuple(pieces[:at])].float().log_softmax(0)[piece] for at, piece in enumerate(pieces)])
    if logs.isnan().any():
        raise DoesNotApply("some scores are not finite")

    # Each token costs a pass, so this is left out where the target is one token and the top five say it all.
    written: list[int] = []
    while len(pieces) > 1 and len(written) < min(WRITTEN, room) and model.tokenizer.eos_token_id not in written:
        if tuple(written) not in known:
            known |= scores_after(model, ids, written)
        if known[tuple(written)].isnan().any():
            break
        written.append(int(known[tuple(written)].argmax()))

    rows = [
        {"token": text, "id": piece, "probability": log.exp()}
        for text, piece, log in zip(model.tokens.pieces(pieces), pieces, logs.cpu().double(), strict=True)
    ]
    numbers = {
        "pieces": rows,
        "first_probability": rows[0]["probability"],
        "probability": logs.cpu().double().sum().exp(),
        "log_probability": logs.cpu().double().sum(),
        "next_tokens": model.tokens.pieces(written),
        "findings": {"in_pieces": len(pieces) > 1, "one_token": len(pieces) == 1},
    }
    return Result(numbers, {"pieces": rows})


def scores_after(model: Model, prompt: list[int], further: list[int]) -> dict[tuple[int, ...], Tensor]:
    """After each of the further tokens, from one pass."""
    if not further:
        return {}
    scores = model.scores_from(prompt + further, len(prompt))
    return {tuple(further[: at + 1]): row for at, row in enumerate(scores)}
