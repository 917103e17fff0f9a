"""Catch each attention's queries, keys and values, and all that is done to the scores between them."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch.nn import Module

from innerproduct.probe.attention.by_hand import Attended, Scoring, shown_rows, work_by_hand
from innerproduct.probe.listener import COPIES, FUSED_ATTENTION, PRODUCTS, Listener, Place, Then, named, precise
from innerproduct.probe.tolerance import worst

# Models mask by adding this, or something far lower.
MASKED = -1e4


class Heads(Listener):
    """Attention is one fused call, or else a product, a softmax of it, and another product."""

    def __init__(self, place: Place, mask: Tensor, works: bool) -> None:
        self.place, self.works = place, works  # without `works`, heads are only counted
        self.prompts, self.length = mask.shape
        self.rows = shown_rows(self.length)
        self.attended: list[Attended] = []
        self.modules: list[tuple[int | None, Module]] = []  # the block and the module of each attention that ran
        self._unclaimed: tuple[int, int] | None = None  # how many heads have just run, and the size of their values
        self._scaled: WeakKeyDictionary[Any, float] = WeakKeyDictionary()  # some models scale q, and not q · k
        self._scores: Tensor | None = None
        self._scoring: Scoring | None = None
        self._after_softmax = False

    def claim(self, inputs: int) -> int:
        """How many heads lie side by side in a layer's input: 0 unless it is the first after them to fit."""
        if self._unclaimed is None or math.prod(self._unclaimed) != inputs:
            return 0
        count, self._unclaimed = self._unclaimed[0], None
        return count

    def leave(self, module: Module, x: Tensor | None, y: Tensor | None) -> None:
        if module in self.place.numbers:
            self._unclaimed = self._scores = self._scoring = None

    def call(self, name: str, arguments: Sequence[Any], keywords: dict[str, Any]) -> Then:
        if self.place.block is None:
            return None
        if name == FUSED_ATTENTION:
            given = named("query key value attn_mask dropout_p is_causal scale", arguments, keywords)
            return lambda output: self._fused(given, output)
        if name in PRODUCTS:
            left, right = [value for value in (*arguments, *keywords.values()) if isinstance(value, Tensor)][-2:]
            if self._after_softmax and self._is_scores(left):
                return lambda output: self._finish(right, output, left)
            return lambda scores: self._begin(
                left, right, scores, arguments[0] if name == "baddbmm" else None, keywords
            )
        operands = [*arguments[0]] if name == "cat" and arguments else [*arguments]
        if self._scores is not None and any(map(self._is_scores, operands)):
            return lambda result: self._on_scores(name, operands, result)
        if self.works and operands and isinstance(x := operands[0], Tensor):
            if name in ("mul", "div") and isinstance(by := operands[-1], float):
                return lambda y: self._note_scale(x, y, by if name == "mul" else 1 / by)
            if name in COPIES and x.untyped_storage() in self._scaled:
                return lambda y: self._note_scale(x, y, 1)
        return None

    def _note_scale(self, x: Tensor, y: Tensor, by: float) -> None:
        self._scaled[y.untyped_storage()] = by * self._scaled.get(x.untyped_storage(), 1)

    def _is_scores(self, tensor: Any) -> bool:
        if self._scores is None or not isinstance(tensor, Tensor):
            return False
        return tensor.untyped_storage() is self._scores.untyped_storage()

    def _shown(self, tensor: Tensor, like: Sequence[int]) -> Tensor:
        """[heads, rows, columns]"""
        return tensor.broadcast_to(like)[..., self.rows, :].flatten(0, -3).cpu()

    def _start_scoring(self, queries: Tensor, keys: Tensor, dtype: torch.dtype) -> Scoring:
        early = self._scaled.get(queries.untyped_storage(), 1)
        shown = precise(self._shown(queries, queries.shape)) / early
        return Scoring(shown, keys.flatten(0, -3), dtype, [("multiply", early)])

    def _add(self, scoring: Scoring, added: Tensor) -> None:
        scoring.steps += [("mask", added <= MASKED), ("add", precise(added).where(added > MASKED, 0))]

    def _fused(self, given: dict[str, Any], output: Tensor) -> None:
        queries, mask, length = given["query"], given["attn_mask"], self.length
        if length == 1:  # the heads that share a key may then come packed, as if they were positions
            queries, output = (x.reshape(len(x), -1, 1, x.shape[-1]) for x in (queries, output))
            mask = None  # a lone token sees itself
        if queries.shape[-2] != length or given["key"].shape[-2] != length:
            return
        self._scoring = None
        if self.works:
            self._scoring = scoring = self._start_scoring(queries, given["key"], torch.float32)
            scoring.steps.append(("multiply", given["scale"] or queries.shape[-1] ** -0.5))
            if given["is_causal"]:
                scoring.steps.append(("mask", torch.arange(length) > torch.tensor(self.rows)[:, None]))
            if mask is not None and mask.dtype == torch.bool:
                scoring.steps.append(("mask", ~self._shown(mask, (*queries.shape[:-1], length))))
            elif mask is not None:
                self._add(scoring, self._shown(mask, (*queries.shape[:-1], length)))
        self._finish(given["value"], output, None)

    def _begin(self, queries: Tensor, keys: Tensor, scores: Tensor, added: Any, keywords: dict[str, Any]) -> None:
        if scores.ndim < 3 or scores.shape[-2:] != (self.length, self.length) or keys.ndim < 3:
            return
        self._scores, self._after_softmax = scores, False
        if self.works:
            self._scoring = self._start_scoring(queries, keys.mT, queries.dtype)
            self._scoring.steps.append(("multiply", keywords.get("alpha", 1)))
            if added is not None and keywords.get("beta", 1):
                self._add(self._scoring, self._shown(added, scores.shape) * keywords.get("beta", 1))

    def _on_scores(self, name: str, operands: list[Any], result: Any) -> None:
        if not isinstance(result, Tensor) or result.ndim < 3 or result.shape[-2] != self.length:
            return
        if result.shape[-1] < self.length or not result.is_floating_point():
            return
        other = next((operand for operand in operands if not self._is_scores(operand)), None)
        self._scores, scoring = result, None if self._after_softmax else self._scoring
        self._after_softmax |= name == "softmax"
        if scoring is None:
            return
        # Whatever has no rule here is left out of the working, whose check against the model then tells.
        if name in ("mul", "div") and other is not None and torch.as_tensor(other).numel() == 1:
            scoring.steps.append(("multiply", float(other) if name == "mul" else 1 / float(other)))
        elif name == "tanh":
            scoring.steps.append(("tanh", None))
        elif not isinstance(other, Tensor):
            return
        elif name == "add":
            self._add(scoring, self._shown(other, result.shape))
        elif name in ("where", "masked_fill"):
            scoring.steps.append(("mask", self._shown(other, result.shape) ^ (name == "where")))
        elif name == "cat":
            scoring.steps.append(("sink", precise(self._shown(other, other.shape))))

    def _finish(self, values: Tensor, output: Tensor, weights: Tensor | None) -> None:
        # Differential attention runs twice and mixes the heads, which then have no columns of their own.
        again = self._unclaimed is not None
        self.modules.append((self.place.block, self.place.running[-1][1]))
        self._unclaimed = (0 if again else math.prod(output.shape[:-2]) // self.prompts, output.shape[-1])
        if self._scoring is not None and self.place.block is not None:
            own = None if weights is None else self._shown(weights, weights.shape)
            seen = self._shown(output, output.shape)
            attended = work_by_hand(self.place.block, self._scoring, values.flatten(0, -3), seen, own)
            if again and torch.equal(attended.products, self.attended[-1].products):  # the same heads again
                attended = replace(attended, check=worst([attended.check, self.attended.pop().check]))
            self.attended.append(attended)
        self._scores = self._scoring = None
