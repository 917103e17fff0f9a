"""One word in several sentences: the row that goes in, and the vectors that come out."""

import torch

from innerproduct.probe.closeness import unit
from innerproduct.probe.model import Model
from innerproduct.step import DoesNotApply, Result


def measure(model: Model, sentences: list[str]) -> Result:
    if len(sentences) < 2:
        raise DoesNotApply("inputs.sentences has fewer than two sentences")
    prompts = [model.tokens.encode(sentence, "sentences") for sentence in sentences]
    last = [prompt[-1] for prompt in prompts]
    rows = model.table[last]  # [sentences, width]
    vectors = torch.stack([model.last_vector(prompt) for prompt in prompts]).float()

    closeness = unit(vectors) @ unit(vectors).T
    # Without what they all share. Centring pushes the cosines down: two vectors always come out at -1.
    centred = unit(vectors - vectors.mean(0)) @ unit(vectors - vectors.mean(0)).T
    apart = ~torch.eye(len(sentences), dtype=torch.bool, device=closeness.device)
    numbers = {
        "sentences": sentences,
        "last_tokens": model.tokens.pieces(last),
        "same_token": len(set(last)) == 1,
        "rows_identical": len(set(last)) == 1 and bool(torch.isclose(rows, rows[0], 0, 0, equal_nan=True).all()),
        "closeness": closeness,
        "centred": centred,
        "lowest": closeness[apart].min(),
        "highest": closeness[apart].max(),
    }
    table = [
        {"a": a, "b": b, "closeness": closeness[i, j], "centred": centred[i, j]}
        for i, a in enumerate(sentences)
        for j, b in enumerate(sentences[:i])
    ]
    return Result(numbers, {"closeness": table})
