"""Closeness as a place in a queue: how many tokens are nearer to a word than some other word is.

A cosine alone says little, since all of a model's rows can lean one way. A place needs no baseline.
"""

import torch

from innerproduct.probe.model import Model
from innerproduct.probe.tokens import Word

NEAR_SHARE = 0.01  # "near" is among this share of the tokens


def near_limit(model: Model) -> int:
    return max(1, int(NEAR_SHARE * int(model.tokens.in_use.sum())))


def places(model: Model, pairs: list[tuple[Word, Word]]) -> list[int | None]:
    """For each (a, b), b's place among a's neighbours, from 1. None where a row is zero or not finite."""
    if not pairs:
        return []

    def directions(words: tuple[Word, ...]) -> torch.Tensor:
        # In float64, so that another processor puts two near-equal cosines in the same order.
        rows = torch.stack([model.table[word.ids].cpu().double().mean(0) for word in words])
        return rows / rows.norm(dim=1, keepdim=True)

    a, b = map(directions, zip(*pairs, strict=True))  # each [pairs, width]
    own = (a * b).sum(1)
    nearer = torch.zeros(len(pairs), dtype=torch.long)
    their_tokens = torch.tensor([(i, token) for i, (x, y) in enumerate(pairs) for token in x.ids + y.ids])
    for ids in model.tokens.in_use.nonzero()[:, 0].split(1024):
        rows = model.table[ids].cpu().double()
        ahead = a @ rows.T / rows.norm(dim=1) > own[:, None] + 1e-12  # [pairs, tokens]
        pair, token = their_tokens[torch.isin(their_tokens[:, 1], ids)].T
        ahead[pair, torch.searchsorted(ids, token.contiguous())] = False
        nearer += ahead.sum(1)
    return [int(count) + 1 if cosine.isfinite() else None for count, cosine in zip(nearer, own, strict=True)]
