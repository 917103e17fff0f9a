"""Each word's nearest neighbours in the embedding table, by cosine."""

from typing import Any

import torch

from innerproduct.model import Model
from innerproduct.step import DoesNotApply, Result

from ._closeness import neighbours, unit

NEAREST, SEARCHED_FOR_SPELLINGS = 5, 11
MAPPED_WORDS, MAPPED_NEIGHBOURS = 5, 3


def measure(model: Model, words: list[str]) -> Result:
    if not words:
        raise DoesNotApply("inputs.words is empty")
    split = [model.tokens.word(word, "words") for word in words]
    found, table = [], []
    groups: list[list[tuple[str, Any]]] = []  # for the map: a word and its neighbours, each with its ids
    for word, around in zip(split, neighbours(model, split, 40), strict=True):
        tokens = [{"token": model.tokens.text(token), "id": token, "closeness": cosine} for token, cosine in around]
        is_same = [str(token["token"]).strip().lower() == word.text.strip().lower() for token in tokens]
        same = [tokens[place] for place in range(len(tokens))[:SEARCHED_FOR_SPELLINGS] if is_same[place]]
        nearest = [token for token, spelling in zip(tokens, is_same, strict=True) if not spelling][:NEAREST]
        found.append(
            {
                "word": word.text,
                "pieces": word.pieces,
                "unknown": word.unknown,
                "same": [token["token"] for token in same],
                "nearest": [token["token"] for token in nearest],
                "closeness": [token["closeness"] for token in nearest],
            }
        )
        table += [{"word": word.text, "same_spelling": token in same, **token} for token in same + nearest]
        if nearest and len(groups) < MAPPED_WORDS:
            near = [(str(token["token"]), [token["id"]]) for token in nearest[:MAPPED_NEIGHBOURS]]
            groups.append([(word.text, word.ids), *near])
    return Result({"words": found, "map": flat_map(model, groups)}, {"neighbours": table})


def flat_map(model: Model, groups: list[list[tuple[str, Any]]]) -> dict[str, Any] | None:
    """The rows' directions, seen from the side that shows most of how they differ (two principal components)."""
    labels = [(group, text) for group, members in enumerate(groups) for text, _ in members]
    if len(labels) < 3:
        return None
    rows = torch.stack([model.table[ids].cpu().float().mean(0) for members in groups for _, ids in members])
    directions = unit(rows).double()  # [points, width]
    left, sizes, _ = torch.linalg.svd(directions - directions.mean(0), full_matrices=False)
    if len(sizes) < 2 or sizes[0] < 1e-6:
        return None
    flat = left[:, :2] * sizes[:2]
    flat *= flat[0].sign().where(flat[0] != 0, 1)  # either axis could come out mirrored
    points = [{"token": text, "group": group, "at": at} for (group, text), at in zip(labels, flat, strict=True)]
    return {"points": points, "kept": sizes[:2].square().sum() / sizes.square().sum()}
