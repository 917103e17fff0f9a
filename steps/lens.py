"""The stream after each block, read by the last norm and the output layer as if the model ended there."""

from typing import Any

import torch

from innerproduct.probe.model import Model
from innerproduct.probe.residual.following import follow_prompt
from innerproduct.step import DoesNotApply, Result

STANDARD = ["lens"]  # this name has the workflow's meaning here, and in a copy of this file
NEAR_THE_TOP = 10


def measure(model: Model, prompt: str, target: str) -> Result:
    word, ids = model.tokens.word(target, "target"), model.tokens.encode(prompt, "prompt")
    out, seen = model.read_out(ids), follow_prompt(model, ids)
    if not out.scores.isfinite().all():
        raise DoesNotApply("some scores are not finite")
    streams = [node.value for _, node in seen.outputs if node]
    if len(streams) != len(seen.anatomy.blocks):
        raise DoesNotApply("its blocks do not each hand on one vector for each token")

    h = torch.stack(streams, 1).to(out.h.device)  # [1, blocks, width]
    try:
        for step in seen.ending:
            h = step(h)
    except TypeError:
        raise DoesNotApply("what follows its last block reads more than that block's stream") from None
    h = h[0].to(out.h.dtype)
    allowed = max(1e-4, 4 * torch.finfo(model.dtype).eps) * out.h.float().norm()
    if h[-1].shape != out.h.shape or not (h[-1] - out.h).float().norm() <= allowed:
        raise DoesNotApply("reading the last block in this way does not give the model's own scores")
    products = h @ out.table.T
    scores = [products, *(result for _, _, result in out.finish(products))][-1][:, : len(out.scores)].float()
    scores[-1] = out.scores  # the same but for rounding, which could break a tie the other way
    if not scores.isfinite().all():
        raise DoesNotApply("some scores are not finite when an early block is read")

    own, probabilities, tops = scores[:, word.id, None], scores.softmax(1), scores.argmax(1).tolist()
    ranks = (1 + (scores > own).sum(1) + (scores[:, : word.id] == own).sum(1)).tolist()  # equal scores go by id
    blocks = [
        {"block": block, "rank": rank, "probability": row[word.id], "top": text, "top_probability": row[top]}
        for block, rank, row, top, text in zip(
            seen.anatomy.blocks, ranks, probabilities, tops, model.tokens.pieces(tops), strict=True
        )
    ]
    tied = (scores[-1] == own[-1]).sum() - 1
    numbers = {"token": word.pieces[word.first], "scores": scores.shape[1], "blocks": blocks, "ends_tied_with": tied}
    return Result(numbers | course(blocks, int(tied)), {"blocks": blocks})


def course(blocks: list[dict[str, Any]], tied: int) -> dict[str, Any]:
    """Where the target first comes near the top, and where it first has its best rank."""
    enters = next((block for block in blocks if block["rank"] <= NEAR_THE_TOP), None)
    best, last = min(blocks, key=lambda block: block["rank"]), blocks[-1]
    findings = {
        "enters": enters is not None,
        "never_enters": enters is None,
        "best_earlier": best["rank"] < last["rank"],
        "settles_earlier": best["rank"] == last["rank"] and best is not last,
        "best_at_end": best is last,
        "ties": tied > 0,
    }
    return {"near_the_top": NEAR_THE_TOP, "enters": enters, "best": best, "findings": findings}
