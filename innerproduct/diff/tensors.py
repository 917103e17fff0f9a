"""How each tensor of a checkpoint differs from the reference's."""

import re
from dataclasses import replace
from typing import Any

from torch import Tensor

from innerproduct.diff.changes import Change, classify
from innerproduct.weights.protocol import Weights

HARMLESS = ("identical", "cast")
# Old checkpoints store masks and tables that are no weights. transformers makes them afresh, and does not save them.
OLD_BUFFER = re.compile(r"(rotary_emb\.inv_freq|position_ids|\.(attn|attention)\.(masked_)?bias)$")


def tensor_changes(a: Weights, b: Weights, names: dict[str, str]) -> dict[str, Change]:
    """`names` gives b's name for each of its tensors, by the reference's."""
    changes, in_a, in_b = {}, {}, {}
    for name in sorted(a.tensors.keys() | names.keys(), key=_natural_order):
        if name in a.tensors and name in names:
            first, second = a.read(name), b.read(names[name])
            changes[name] = classify(first, second)
            if changes[name].change == "changed":
                in_a[_opening(first)], in_b[name] = name, _opening(second)
            del first, second  # or two pairs would be held while the next is read
        elif not OLD_BUFFER.search(name):
            changes[name] = Change("missing" if name in a.tensors else "added")

    # A changed tensor may hold another's values, as when two layers are swapped.
    for name, opening in in_b.items():
        other = in_a.get(opening, name)
        if other != name and classify(a.read(other), b.read(names[name])).change in HARMLESS:
            changes[name] = replace(changes[name], detail=f"it holds the reference's {other}")
    return changes


def _opening(tensor: Tensor) -> tuple[Any, ...]:
    return (*tensor.shape, *tensor.flatten()[:16].bfloat16().tolist())


def _natural_order(name: str) -> list[tuple[int, str]]:
    return [(int(part), "") if part.isdecimal() else (-1, part) for part in name.split(".")]
