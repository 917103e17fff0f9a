"""One of the reference's tensors, set beside the tensor that holds it in the other checkpoint."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from innerproduct.diff.changes import chunks, same_but_for_rounding
from innerproduct.diff.guesses import explain
from innerproduct.diff.guesses.guess import HALVED, Guess, Pair, Weight, correlation, gap, ratio
from innerproduct.diff.names import tensor_of
from innerproduct.diff.pairing import Pairing
from innerproduct.diff.remainder import remainder
from innerproduct.diff.views import Entry
from innerproduct.formats.summary import holder_of
from innerproduct.results.comparison import CHANGED, IDENTICAL, ROUNDING


@dataclass
class Match:
    name: str
    holder: str | None  # the other checkpoint's name for it; None where it is nowhere
    level: str = CHANGED  # of what the guesses leave
    guesses: list[Guess] = field(default_factory=list)
    matrix: bool = False
    moved: float = math.inf  # ‖b − a‖ / ‖a‖
    left: float = math.inf  # the same, once the guesses are taken out
    step: float = 0.0  # the typical size of a value's move; in a matrix, once the guesses are taken out
    likeness: float = 1.0  # of a vector: its correlation with the reference's
    new_rows: int = 0  # of a table of tokens
    resized: bool = False  # it has another shape, as its own config says
    bare: tuple[str, float] = (CHANGED, math.inf)  # `level` and `left` without the guesses

    def strike(self, wrong: Callable[..., bool]) -> None:
        kept = [guess for guess in self.guesses if not wrong(guess)]
        if self.guesses and not kept:
            self.level, self.left = self.bare
        self.guesses = kept


def lost(kind: str, how: str) -> Guess:
    return Guess(kind, how, lambda _, b: b, None)


def flat(tensor: Tensor) -> Tensor:
    """As a vector or a matrix, in float32."""
    tensor = torch.atleast_1d(tensor.float().squeeze())
    return tensor.flatten(1) if tensor.ndim > 2 else tensor


def match(pairing: Pairing, name: str, holder: str, in_use: Tensor, order: Tensor | None, folded: bool) -> Match:
    """`in_use` marks the table's rows that a token has. `order` and `folded` are as in Pair."""
    a, b = pairing.a.read(name), pairing.b.read(holder)
    found = Match(name, holder, matrix=sum(side > 1 for side in a.shape) > 1)
    of_tokens = a.shape[:1] == in_use.shape and name.startswith((pairing.table, pairing.head.removesuffix("weight")))
    if of_tokens and a.shape != b.shape and a.shape[1:] == b.shape[1:] and pairing.fits_own_config(holder):
        if in_use[len(b) :].any():
            return replace(found, guesses=[lost("shape", f"has only {len(b):,} rows, too few for the tokenizer")])
        found.new_rows = len(b) - len(a)
        a = with_rows_of(a, b)
        in_use = torch.cat([in_use[: len(b)], torch.zeros(max(found.new_rows, 0), dtype=torch.bool)])
    if b.is_floating_point() and b.numel() and not is_finite(b):
        return replace(found, guesses=[lost("not-finite", "has values that are not finite")])
    if a.is_floating_point() and a.numel() and not is_finite(a):
        return found
    if a.shape == b.shape and same_but_for_rounding(a, b):
        moved = 0.0 if all(torch.equal(x.float(), y.float()) for x, y in chunks(a, b)) else gap(a, b)
        return replace(found, level=ROUNDING if moved else IDENTICAL, moved=moved, left=moved)

    merged_at, adapter_first = _adapter(pairing, name)
    pair = Pair(flat(a), flat(b), in_use if of_tokens else None, order, merged_at, adapter_first, folded)
    guesses, rest = explain(pair) if a.numel() and b.numel() else ([], pair)
    if a.shape != b.shape and not guesses:
        if pairing.fits_own_config(holder):
            return replace(found, resized=True)
        wrong = f"has the shape {list(b.shape)}, not {list(a.shape)}"
        empty = "is empty, as after a save under DeepSpeed ZeRO-3 or FSDP"
        return replace(found, guesses=[lost("shape", wrong if b.numel() else empty)])
    if pair.same_shape and a.numel():
        found.moved = ratio(pair.moved, math.sqrt(pair.sums[0].aa.sum()))
        if not found.matrix:
            found.step, found.likeness = pair.moved / math.sqrt(a.numel()), correlation(pair.a, pair.b)
    if found.matrix and rest.same_shape and a.numel():
        found.step = rest.moved / math.sqrt(a.numel())
    stored = pairing.a.tensors[name], pairing.b.tensors[holder]
    level = remainder(rest, stored, worked_on=bool(guesses) or merged_at is not None)
    if pair.same_shape:
        doubtful = any(guess.weight is not Weight.FAULT for guess in guesses)
        found.bare = remainder(pair, stored, merged_at is not None) if doubtful else CHANGED, pair.gap
    return replace(found, level=level, guesses=guesses, left=rest.gap)


def with_guess(pairing: Pairing, found: Match, guess: Guess) -> Match:
    """With this guess in place of its own, if that explains it."""
    a, b = flat(pairing.a.read(found.name)), flat(pairing.b.read(found.name))
    rest = Pair(guess.apply(a, b), b)
    if not rest.gap < HALVED * Pair(a, b).gap:
        return found
    stored = pairing.a.tensors[found.name], pairing.b.tensors[found.name]
    return replace(found, level=remainder(rest, stored, worked_on=True), guesses=[guess], left=rest.gap)


def is_finite(tensor: Tensor) -> bool:
    tensor = tensor if tensor.element_size() > 1 else tensor.float()
    return bool(tensor.sum().isfinite() or tensor.isfinite().all())  # a sum is quick, but it may overflow


def with_rows_of(a: Tensor, b: Tensor) -> Tensor:
    """The reference's table, cut or lengthened to the other's."""
    return torch.cat([a[: len(b)].float(), b[len(a) :].float()])


def expected(pairing: Pairing, found: Match) -> Entry:
    """The reference's tensor with the guesses applied, and none of the other's rounding or training."""

    def read() -> Tensor:
        return _states(pairing, found)[0][-1].reshape(pairing.a.tensors[found.name].shape)

    return pairing.a.tensors[found.name], read


def undone(pairing: Pairing, found: Match) -> Entry:
    """The other's tensor with the guesses undone. What is lost is taken from the reference."""
    if found.holder is None or not all(guess.undo for guess in found.guesses):
        return pairing.a.entries[found.name]
    if not found.guesses:
        return pairing.b.entries[found.holder]
    shape = (pairing.b.tensors[found.holder] if found.new_rows else pairing.a.tensors[found.name]).shape

    def read() -> Tensor:
        states, b = _states(pairing, found)
        for guess, before in reversed([*zip(found.guesses, states, strict=False)]):
            b = guess.undo(before, b) if guess.undo else b
        return b.reshape(shape)

    return replace(pairing.b.tensors[found.holder], shape=shape), read


def _states(pairing: Pairing, found: Match) -> tuple[list[Tensor], Tensor]:
    a, b = flat(pairing.a.read(found.name)), flat(pairing.b.read(found.holder or ""))
    states = [with_rows_of(a, b) if found.new_rows else a]
    for guess in found.guesses:
        states.append(guess.apply(states[-1], b))
    return states, b


def _adapter(pairing: Pairing, name: str) -> tuple[Callable[[float], Tensor] | None, bool]:
    """Where either side is an adapter that updates this tensor: how to merge it, and whether that side is a."""
    parameter = pairing.parameter[tensor_of(name)]
    for side, opened in enumerate(pairing.opened):
        adapter = holder_of("updated", opened)
        if adapter and parameter in adapter.updated and tensor_of(name) == name:
            return partial(_merged_at, adapter, parameter), side == 0
    return None, False


def _merged_at(adapter: Any, name: str, scale: float) -> Tensor:
    return flat(adapter.rescaled(scale).read(name))
