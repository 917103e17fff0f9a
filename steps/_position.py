"""What position does to attention: the pull of the first token, and the turn of each query and key."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from innerproduct.model import Attended, Model
from innerproduct.model import operations as kinds

from ._loops import turn

DRAWN = 1.5  # times an even spread of the weights


def draws_attention(weight: float, tokens: int) -> bool:
    return tokens > 2 and weight > DRAWN / tokens


@dataclass(frozen=True)
class Rotation:
    rates: tuple[float, ...] = ()  # for each pair of places, in radians for each position
    neighbours: bool = False  # a pair is places 0 and 1, and not one place from each half
    stretch: float = 1

    def places(self, pair: int) -> list[int]:
        return [2 * pair, 2 * pair + 1] if self.neighbours else [pair, pair + len(self.rates)]

    def apply(self, vector: Tensor, position: int, undo: bool = False) -> Tensor:
        numbers, sign = vector.tolist(), -1 if undo else 1
        for pair, rate in enumerate(self.rates):
            a, b = self.places(pair)
            turned = turn([numbers[a], numbers[b]], sign * position * rate)
            numbers[a], numbers[b] = (number * self.stretch**sign for number in turned)
        return torch.tensor(numbers, dtype=torch.float64)


def rotation_of(model: Model, ids: list[int], attended: Attended, head: int) -> dict[str, Any]:
    """Of the last position's query, and the key that it weighs most."""
    if len(ids) == 1:
        return {"findings": {"turned": False, "one_token": True}}
    after, positions = attended.terms[head], (len(ids) - 1, int(attended.by_hand[head].argmax()))
    made, ways = _made_by_layers(model, ids, attended), [*_rotations(model, attended.size)]

    def explain(way: Rotation) -> tuple[float, Rotation, list[Tensor], list[Tensor]]:
        """Undo the turn, find the nearest vector that a layer made, and turn that."""
        # A norm may itself follow a turn, so in a model that turns, only a matrix's output shows that there was none.
        rows = torch.cat(
            [some for some, by_matrix in made if by_matrix or way.rates or not ways] or [after * torch.inf]
        )
        undone = (way.apply(vector, at, undo=True) for vector, at in zip(after, positions, strict=True))
        before = [rows[(rows - vector).norm(dim=1).argmin()] for vector in undone]
        ours = [way.apply(vector, at) for vector, at in zip(before, positions, strict=True)]
        error = ((torch.stack(ours) - after).norm(dim=1) / after.norm(dim=1)).max()
        return float(error.nan_to_num(torch.inf)), way, before, ours

    error, way, before, ours = min(map(explain, [Rotation(), *ways]), key=lambda explained: explained[0])
    explained = error <= 4 * torch.finfo(model.dtype).eps + (len(ids) + 8) * 2.0**-22  # the angles are in float32
    findings = {"turned": explained and bool(way.rates), "not_turned": explained and not way.rates}
    if not findings["turned"]:
        return {"findings": findings | {"unexplained": not explained}}

    first = way.places(0)
    vectors = [
        {
            "vector": name,
            "position": at,
            "angle": at * way.rates[0],
            "before": old[first],
            "ours": new[first],
            "own": own[first],
        }
        for name, at, old, new, own in zip(("query", "key"), positions, before, ours, after, strict=True)
    ]
    return {
        "pairs": len(way.rates),
        "places": first,
        "stretch": way.stretch,
        "vectors": vectors,
        "product_before": before[0] @ before[1],
        "product_after": ours[0] @ ours[1],
        "findings": findings | {"unexplained": False, "stretched": way.stretch != 1},
    }


def _rotations(model: Model, size: int) -> Iterator[Rotation]:
    """Each set of rates that the model holds, with either way of pairing the places."""
    held = [
        (rates.tolist(), getattr(part, name.replace("inv_freq", "attention_scaling"), 1))
        for part in model.module.modules()
        for name, rates in part.named_buffers(recurse=False)
        if name.endswith("inv_freq") and "original" not in name and not rates.is_meta
    ]
    if not held and (turned := getattr(model.module.config, "rotary_dim", None)):  # GPT-J keeps only sines and cosines
        held = [([10_000 ** (-place / turned) for place in range(0, turned, 2)], 1)]
    for rates, stretch in dict.fromkeys((tuple(rates), stretch) for rates, stretch in held if 2 * len(rates) <= size):
        yield from (Rotation(rates, neighbours, stretch) for neighbours in (False, True))


def _made_by_layers(model: Model, ids: list[int], attended: Attended) -> list[tuple[Tensor, bool]]:
    """Each output of a layer in the block's attention, as vectors of a head's size, and whether a matrix made it."""
    made: list[tuple[Tensor, bool]] = []

    def keep(layer: Any, _: Any, y: Any) -> None:
        if isinstance(y, Tensor) and y.shape[-1] % attended.size == 0:
            made.append((y.reshape(-1, attended.size).cpu().double(), layer.weight.ndim == 2))

    name = next(ran.module for ran in model.anatomy(ids).in_block(attended.block) if ran.kind == kinds.ATTENTION)
    with ExitStack() as hooks:
        for layer in model.module.get_submodule(name).modules():
            if isinstance(getattr(layer, "weight", None), Tensor):
                hooks.enter_context(layer.register_forward_hook(keep))
        model.last_vector(ids)
    return made
