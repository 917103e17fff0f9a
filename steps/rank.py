"""Every token's score from one matrix product, and the best five."""

import math

import torch

from innerproduct.probe.model import Model
from innerproduct.probe.readout import top_tokens
from innerproduct.step import Result


def measure(model: Model, prompt: str, target: str) -> Result:
    word = model.tokens.word(target, "target")
    out = model.read_out(model.tokens.encode(prompt, "prompt"))

    products = out.h @ out.table.T  # [width] @ [width, vocabulary]
    scores = out.scores.float()
    top, score = top_tokens(scores, model.tokens), scores[word.id]
    # Equal scores are placed by id.
    place = 1 + (scores > score).sum() + (scores[: word.id] == score).sum()

    same_table = out.table.data_ptr() == model.table.data_ptr() or torch.equal(out.table, model.table)
    best = abs(top[0]["score"]) if top else 0
    numbers = {
        "scores": len(scores),
        **out.check(products).numbers(),
        "tied": same_table,
        "tied_in_config": bool(getattr(model.module.config, "tie_word_embeddings", False)),
        "top": top,
        "target": {
            "token": word.pieces[word.first],
            "id": word.id,
            "place": place if top else None,
            "score": score,
            "probability": scores.softmax(0)[word.id],
        },
        "top_has_ties": len({token["score"] for token in top}) < len(top),
        # The gap between one number and the next that the dtype can hold, at the top score.
        "score_spacing": torch.finfo(model.dtype).eps * 2 ** math.floor(math.log2(best)) if best else 0.0,
    }
    return Result(numbers, {"top": top})
