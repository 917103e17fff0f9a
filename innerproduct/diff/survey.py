"""Go through two checkpoints' tensors, one pair at a time, and keep what was found in each."""

import math
import statistics
from dataclasses import replace

import torch
from torch import Tensor

from innerproduct.diff.changes import Change, classify, same_but_for_rounding
from innerproduct.diff.guesses import losses
from innerproduct.diff.guesses.guess import FAR
from innerproduct.diff.matching import Match, is_finite, lost, match, with_guess
from innerproduct.diff.names import block_of, natural_order, tensor_of
from innerproduct.diff.pairing import Pairing
from innerproduct.diff.remainder import MAYBE_QUANTISED
from innerproduct.diff.swaps import Sample, block_order, find_holdings, sample_of
from innerproduct.diff.threads import threads_for
from innerproduct.diff.trades import find_trades
from innerproduct.results.comparison import CHANGED, IDENTICAL, QUANTISED


class Survey:
    def __init__(self, pairing: Pairing, in_use: Tensor) -> None:
        self.pairing = pairing
        self.changes: dict[str, Change] = {}  # of whole tensors that both have
        self.matches: dict[str, Match] = {}  # by the reference's pieces
        self.added: list[str] = []  # pieces that only the second model has and uses
        self._in_use = in_use
        sizes = [math.prod(one.shape) for one in pairing.a.tensors.values() if len(one.shape) > 1]
        with threads_for(statistics.median_low(sizes or [0])):
            self._folded = self._blocks_whose_vectors_changed()
            samples = self._in_place()
            for name, guess in find_trades(pairing, list(self.matches.values())):
                self.matches[name] = with_guess(pairing, self.matches[name], guess)
            self.holds = find_holdings(*samples, self._suspects())
            self._follow_holdings()
        self.order = block_order(self.holds, sorted(pairing.b.tensors, key=natural_order))
        self._beside_their_peers()

    @property
    def removed_blocks(self) -> list[str]:
        """Where the others are still in their order, whatever their numbers now are."""
        blocks = dict.fromkeys(block for name in self.matches if (block := block_of(name)))
        kept = list(self.order.values())
        in_order = kept == sorted(set(kept), key=natural_order)
        return [block for block in blocks if block not in kept] if in_order else []

    def typical_gap(self, share: float = 0.5) -> float:
        """Of the matrices that both have: the gap that this share of them stay under, explained or not."""
        gaps = sorted(
            one.moved if any(guess.kind == "replaced" for guess in one.guesses) else one.left
            for one in self.matches.values()
            if one.matrix and one.left < math.inf
        )
        return gaps[int(share * len(gaps))] if gaps else 0.0

    def _blocks_whose_vectors_changed(self) -> set[str | None]:
        a, b = self.pairing.a, self.pairing.b
        if all(stored.bits is None for stored in b.tensors.values()):
            return set()
        vectors = [name for name, stored in a.tensors.items() if len(stored.shape) == 1 and name in b.tensors]
        alike = [name for name in vectors if a.tensors[name].shape == b.tensors[name].shape]
        return {block_of(name) for name in alike if not same_but_for_rounding(a.read(name), b.read(name))}

    def _in_place(self) -> tuple[dict[str, Sample], dict[str, Sample]]:
        pairing, samples = self.pairing, (dict[str, Sample](), dict[str, Sample]())
        # A matrix comes before its bias, which may follow its rows.
        for name in sorted({*pairing.a.tensors, *pairing.b.tensors}, key=lambda one: natural_order(_weight_first(one))):
            for side, taken in zip((pairing.a, pairing.b), samples, strict=True):
                if name in side.tensors:
                    taken[name] = sample_of(side.read(name))
            if (whole := tensor_of(name)) not in self.changes and all(whole in one.tensors for one in pairing.whole):
                self.changes[whole] = classify(*(side.read(whole) for side in pairing.whole))
            if name in pairing.a.tensors:
                self.matches[name] = self._match(name, name) if name in pairing.b.tensors else Match(name, None)
        return samples

    def _match(self, name: str, holder: str) -> Match:
        matrix = self.matches.get(name.removesuffix("bias") + "weight")
        order = next((guess.order for guess in matrix.guesses), None) if matrix else None
        return match(self.pairing, name, holder, self._in_use, order, block_of(name) in self._folded)

    def _suspects(self) -> dict[str, float]:
        left = {}
        for name in self.pairing.b.tensors:
            one = self.matches.get(name)
            if one is None or one.left == math.inf:
                left[name] = 1.0
            elif any(guess.kind == "replaced" or not (one.matrix or guess.value) for guess in one.guesses):
                left[name] = min(one.moved, 1.0)
            elif one.level == CHANGED or one.left > FAR:
                left[name] = min(one.left, 1.0)
        return left

    def _follow_holdings(self) -> None:
        self.holds = {name: held for name, held in self.holds.items() if name != held}
        for name in self.holds.keys() & self.matches.keys():
            self.matches[name] = Match(name, None)
        for holder, name in sorted(self.holds.items(), key=lambda item: natural_order(_weight_first(item[0]))):
            if self.matches[name].holder is None:
                self.matches[name] = self._match(name, holder)
        for name in self.pairing.b.tensors.keys() - self.matches.keys() - self.holds.keys():
            values = self.pairing.b.read(name)
            if values.numel() and not is_finite(values):
                self.matches[name] = Match(name, name, guesses=[lost("not-finite", "has values that are not finite")])
            elif values.float().any() or not name.endswith("bias"):
                self.added.append(name)
        # A bias of zeros adds nothing, so a config that does without it has lost nothing.
        for name, one in [*self.matches.items()]:
            needless = one.holder is None and name not in self.holds and name.endswith("bias")
            if needless and self.pairing.second_is_whole and not torch.any(self.pairing.a.read(name)):
                self.matches[name] = replace(one, level=IDENTICAL)

    def _beside_their_peers(self) -> None:
        found = list(self.matches.values())
        coarsest = max((one.left for one in found if one.level == QUANTISED), default=0.0)
        for one in found:
            if one.level == MAYBE_QUANTISED:
                one.level = QUANTISED if one.left <= 2 * coarsest else CHANGED
            if one.bare[0] == MAYBE_QUANTISED:
                one.bare = QUANTISED if one.bare[1] <= 2 * coarsest else CHANGED, one.bare[1]
        # Training moves every vector by a like amount, which may be all there is of a small one.
        for ending in ("bias", ""):
            peers = [one for one in found if not one.matrix and one.name.endswith("bias") == bool(ending)]
            usual = statistics.median(one.step for one in peers) if peers else 0
            for one in peers:
                unlike = one.likeness < losses.UNRELATED and (one.likeness or one.moved > FAR) and one.moved < math.inf
                if unlike and one.level == CHANGED and not one.guesses and one.step > 4 * usual:
                    one.guesses, one.bare = [losses.unrelated()], (CHANGED, one.left)


def _weight_first(name: str) -> str:
    return name.removesuffix(".weight") + "." if name.endswith(".weight") else name
