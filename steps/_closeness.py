"""Cosines in the embedding table. In float32 at least, whatever the model's dtype."""

import torch
from torch import Tensor

from innerproduct.linalg import best_first
from innerproduct.model import Model, Word

NEAR_SHARE = 0.01  # "near" is among this share of the tokens


def vectors_of(model: Model, words: list[Word]) -> Tensor:
    """[words, width]. A word of several tokens stands for the mean of its rows."""
    return torch.stack([model.table[word.ids].float().mean(0) for word in words])


def unit(vectors: Tensor) -> Tensor:
    """A vector of zeros has no direction: it becomes NaN, and so does each cosine with it."""
    return vectors.float() / vectors.float().norm(dim=-1, keepdim=True)


def neighbours(model: Model, words: list[Word], count: int) -> list[list[tuple[int, float]]]:
    """For each word, the nearest tokens and their cosines. Never a spare row, or one of the word's own tokens."""
    found = []
    for start in range(0, len(words), 64):
        some = words[start : start + 64]
        directions = unit(vectors_of(model, some))
        cosines = torch.cat([directions @ rows.float().T for rows in model.table.split(4096)], 1) / model.row_lengths
        for word, row in zip(some, cosines.cpu(), strict=True):
            row[~model.tokens.in_use] = row[word.ids] = torch.nan
            found.append([(token, float(row[token])) for token in best_first(row, count) if row[token].isfinite()])
    return found


def random_pair_cosines(model: Model, pairs: int) -> Tensor:
    """Between seeded random pairs of different tokens: what "unrelated" means in this table."""
    usable = (model.tokens.in_use & (model.row_lengths > 0).cpu() & model.row_lengths.isfinite().cpu()).nonzero()[:, 0]
    if len(usable) < 2:
        return torch.empty(0, dtype=torch.float64)
    generator = torch.Generator().manual_seed(0)
    first = torch.randint(len(usable), (pairs,), generator=generator)
    second = (first + torch.randint(1, len(usable), (pairs,), generator=generator)) % len(usable)
    # In float64, so that another processor puts each cosine in the same bar of a histogram.
    chunks = usable[torch.stack([first, second])].split(500, dim=1)
    rows = (model.table[ids].cpu().double() for ids in chunks)
    return torch.cat([torch.cosine_similarity(a, b, eps=0) for a, b in rows])


def near_limit(model: Model) -> int:
    return max(1, int(NEAR_SHARE * int(model.tokens.in_use.sum())))


def places(model: Model, pairs: list[tuple[Word, Word]]) -> list[int | None]:
    """For each (a, b), b's place among a's neighbours, from 1. None where a row is zero or not finite.

    A cosine alone says little, since all of a model's rows can lean one way. A place needs no baseline.
    """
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
