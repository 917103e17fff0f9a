"""Where in the text two models disagree."""

from typing import Any

import torch

from innerproduct.diff.effect import Divergence, Windows
from innerproduct.probe.tokens import Tokens

BINS = 32
SHOWN = 8
CONTEXT = 8


def by_position(found: Divergence, windows: Windows) -> list[dict[str, Any]]:
    """Mean KL by how much of its window a model has read. A fault of rope or window grows along it."""
    places = torch.tensor([place for window in windows for place in range(1, len(window))])
    width = -(-int(places.max()) // BINS)
    bins = [(places > start) & (places <= start + width) for start in range(0, int(places.max()), width)]
    return [
        {"first": int(places[one].min()), "last": int(places[one].max()), "kl": float(found.kl[one].mean())}
        for one in bins
    ]


def disagreements(found: Divergence, windows: Windows, tokens: Tokens) -> list[dict[str, Any]]:
    """Not within a character, where no reader could follow."""
    places = [(window, place) for window in windows for place in range(1, len(window))]
    rows: list[dict[str, Any]] = []
    for at in found.kl.argsort(descending=True, stable=True).tolist():
        if len(rows) == SHOWN or found.kl[at] < 1e-6:
            break
        window, place = places[at]
        starts = range(max(place - CONTEXT, 0), place)  # a window may itself begin within a character
        after = next((window[start:place] for start in starts if _is_whole(window[start:place], tokens)), None)
        if after and _is_whole([window[place]], tokens):
            row: dict[str, Any] = {
                "after": tokens.text(*after),
                "next": tokens.text(window[place]),
            }
            for side, letter in enumerate("ab"):
                row[f"top_{letter}"] = tokens.text(int(found.top[side, at]))
                row[f"probability_{letter}"] = float(found.top_chance[side, at])
            rows.append(row | {"kl": float(found.kl[at])})
    return rows


def _is_whole(ids: list[int], tokens: Tokens) -> bool:
    return "\ufffd" not in tokens.tokenizer.decode(ids)


def every_position(found: Divergence, windows: Windows, tokens: Tokens) -> list[dict[str, Any]]:
    places = [(number, place, one[place]) for number, one in enumerate(windows) for place in range(1, len(one))]
    texts = {token: tokens.text(token) for token in {token for _, _, token in places}}
    return [
        {"window": number, "position": place, "next": texts[token], "kl": kl, "same_top": same}
        for (number, place, token), kl, same in zip(
            places, found.kl.tolist(), (found.top[0] == found.top[1]).tolist(), strict=True
        )
    ]
