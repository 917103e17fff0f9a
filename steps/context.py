"""One word in several sentences: the row that goes in, and the vectors that come out."""

import math
from itertools import combinations
from typing import Any

import torch

from innerproduct.model import Model
from innerproduct.step import DoesNotApply, Result, UserError
from innerproduct.text import shortened

from ._closeness import unit

KEY_NUMBERS = ["closeness[*][<]", "lowest", "highest"]

# So that the default sentences need no `senses` beside them.
OF_DEFAULT_SENTENCES = {
    "I put my money in the bank": "money",
    "He opened an account at the bank": "money",
    "We fished from the river bank": "river",
    "The boat drifted toward the bank": "river",
}


def measure(model: Model, sentences: list[str], senses: list[str] | None = None) -> Result:
    if len(sentences) < 2:
        raise DoesNotApply("inputs.sentences has fewer than two sentences")
    senses = senses_of(sentences, senses)
    prompts = [model.tokens.encode(sentence, "sentences") for sentence in sentences]
    last = [prompt[-1] for prompt in prompts]
    rows = model.table[last]  # [sentences, width]
    vectors = torch.stack(model.last_vectors(prompts)).float()

    closeness = unit(vectors) @ unit(vectors).T
    # Without what they all share. Centring pushes the cosines down: two vectors always come out at -1.
    centred = unit(vectors - vectors.mean(0)) @ unit(vectors - vectors.mean(0)).T
    apart = ~torch.eye(len(sentences), dtype=torch.bool, device=closeness.device)
    pieces, lowest = model.tokens.pieces(last), float(closeness[apart].min())
    numbers: dict[str, Any] = {
        "sentences": sentences,
        "last_tokens": pieces,
        "same_token": len(set(last)) == 1,
        "rows_identical": len(set(last)) == 1 and bool(torch.isclose(rows, rows[0], 0, 0, equal_nan=True).all()),
        "closeness": closeness,
        "centred": centred,
        "lowest": lowest,
        "highest": closeness[apart].max(),
        "spread": spread(lowest),
        "whole_last_words": [text.split()[-1:] == piece.split() for text, piece in zip(sentences, pieces, strict=True)],
        "senses": senses,
        "separation": separation(closeness, senses),
        "centred_separation": separation(centred, senses),
    }
    short = [shortened(sentence, 80) for sentence in sentences]  # each stands in many rows
    table = [
        {"a": a, "b": b, "closeness": closeness[i, j], "centred": centred[i, j], "a_number": i + 1, "b_number": j + 1}
        for i, a in enumerate(short)
        for j, b in enumerate(short[:i])
    ]
    numbers["senses_separate"] = verdict(numbers["separation"], numbers["centred_separation"])
    numbers["findings"] = findings(numbers)
    return Result(numbers, {"closeness": table})


def spread(lowest: float) -> str:
    if math.isnan(lowest):
        return "undefined"
    return "none" if lowest >= 0.9995 else "slight" if lowest > 0.95 else "wide"


def verdict(raw: dict[str, Any] | None, centred: dict[str, Any] | None) -> str:
    if raw is None:
        return "not tested"
    return "yes" if raw["separate"] else "with the mean removed" if centred and centred["separate"] else "no"


def findings(numbers: dict[str, Any]) -> dict[str, bool]:
    same_row, apart, separate = numbers["rows_identical"], numbers["spread"], numbers["senses_separate"]
    untested = separate == "not tested" and apart != "undefined"
    return {
        "same_row_same_vector": same_row and apart == "none",
        "same_row_slightly_different": same_row and apart == "slight",
        "same_row_different": same_row and apart == "wide",
        "different_tokens": not numbers["same_token"],
        "last_piece": not all(numbers["whole_last_words"]),
        "separate": separate == "yes",
        "separate_centred": separate == "with the mean removed",
        "not_separate": separate == "no",
        "too_few_senses": untested and bool(numbers["senses"]),
        "no_senses": untested and not numbers["senses"],
        "nearly_alike": apart in ("none", "slight"),
        "undefined": apart == "undefined",
    }


def senses_of(sentences: list[str], senses: list[str] | None) -> list[str] | None:
    if senses and len(senses) != len(sentences):
        raise UserError(
            f"inputs.senses has {len(senses)} labels, and inputs.sentences {len(sentences)} sentences. "
            "Give one label for each sentence, in the same order."
        )
    if senses or not set(sentences) <= OF_DEFAULT_SENTENCES.keys():
        return senses or None
    return [OF_DEFAULT_SENTENCES[sentence] for sentence in sentences]


def separation(cosines: torch.Tensor, senses: list[str] | None) -> dict[str, float | bool] | None:
    """Senses separate when the worst pair of one sense beats the best pair of two. None if that can't be tested."""
    pairs = [(a == b, float(cosines[i, j])) for (i, a), (j, b) in combinations(enumerate(senses or []), 2)]
    within, across = ([cosine for same, cosine in pairs if same == wanted] for wanted in (True, False))
    if not (within and across and cosines.isfinite().all()):
        return None
    return {"lowest_within": min(within), "highest_across": max(across), "separate": min(within) > max(across)}
