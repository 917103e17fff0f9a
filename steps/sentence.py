"""From a token to a sentence: take the likeliest token, join it to the text, and run the model again."""

import math

import torch

from innerproduct.model import LONG_PROMPT, Model
from innerproduct.step import DoesNotApply, Result

WRITTEN, AFTER_A_LONG_PROMPT = 6, 2  # each token costs a whole pass
SAME = 1e-3  # of a chance
MARGINS = {"gap": "rounding", "findings.agrees": "rounding", "findings.agrees_roughly": "rounding"}


def write(model: Model, ids: list[int], count: int) -> list[tuple[int, float]]:
    written = []
    for _ in range(count):
        chances = model.scores(ids).float().softmax(0)
        best = int(chances.argmax())
        written.append((best, float(chances[best])))
        ids = [*ids, best]
        if best == model.tokenizer.eos_token_id:  # the token that means "the end"
            break
    return written


def measure(model: Model, prompt: str, target: str, *, rival: str | None = None) -> Result:
    example = model.tokens.example(prompt, target, rival)
    ids = example.prompt
    count = WRITTEN if len(ids) <= LONG_PROMPT else AFTER_A_LONG_PROMPT
    room = model.tokens.context - len(ids) + 1 if model.tokens.context else count
    written = write(model, ids, min(count, room))
    if any(math.isnan(chance) for _, chance in written):
        raise DoesNotApply("some scores are not finite")

    new = [token for token, _ in written]
    # No position sees a later one, so one pass over the finished text should give every chance again.
    scores = model.scores_from(ids + new[:-1], len(ids) - 1).float()
    at_once = scores.softmax(1)[range(len(new)), new].tolist()
    rows = [
        {"token": text, "id": token, "chance": chance, "at_once": again}
        for text, (token, chance), again in zip(model.tokens.pieces(new), written, at_once, strict=True)
    ]
    gap = max(abs(again / chance - 1) for (_, chance), again in zip(written, at_once, strict=True))
    rounding = 4 * torch.finfo(model.dtype).eps * float(scores.amax(1).abs().max())

    wanted = example.target.ids
    starts = [at for at in range(len(new)) if new[at : at + len(wanted)] == wanted]
    findings = {
        "target_first": starts[:1] == [0],
        "target_later": bool(starts) and starts[0] > 0,
        "no_target": not starts,
        "ended": new[-1] == model.tokenizer.eos_token_id,
        "agrees": gap <= SAME,
        "agrees_roughly": SAME < gap <= rounding,
        "disagrees": not gap <= max(SAME, rounding),
    }
    numbers = {"written": rows, "target_after": starts[0] if starts else None, "gap": gap, "findings": findings}
    return Result(numbers, {"written": rows})
