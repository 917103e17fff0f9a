"""What a difference does to the next token's probabilities, over a text.

Each model is run alone. Only the vectors that its output layer receives are kept, with that layer, so the KL is exact,
and neither two models nor a text's worth of scores are ever held.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from innerproduct.base.errors import UserError
from innerproduct.probe.model import Model
from innerproduct.probe.readout import ReadOut
from innerproduct.results.comparison import Effect

BUILT_IN_TEXT = Path(__file__).with_name("text.txt")
WINDOW = 512
SCORES_AT_ONCE = 2**23
Windows = list[list[int]]


def wrapping(tokenizer: Any) -> tuple[list[int], list[int]]:
    """What the tokenizer puts before a text, and after it."""
    bare, whole = (tokenizer("a", add_special_tokens=special)["input_ids"] for special in (False, True))
    start = next((at for at in range(len(whole)) if whole[at : at + len(bare)] == bare), 0)
    return whole[:start], whole[start + len(bare) :]


def cut_into_windows(tokenizer: Any, text: str, context: int | None) -> Windows:
    ids, start = tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"], wrapping(tokenizer)[0]
    length = max(min(WINDOW, context or WINDOW) - len(start), 1)
    windows = [start + ids[at : at + length] for at in range(0, len(ids), length)]
    if not (windows := [window for window in windows if len(window) > 1]):
        raise UserError("the text to compare on is under two tokens long, so it has no next token. Give more text.")
    return windows


@dataclass(frozen=True)
class Reading:
    """One model on the text, at each position that has a next token."""

    vectors: Tensor  # [positions, width], or the scores themselves where there is no `head`
    head: ReadOut | None

    def scores(self, positions: slice) -> Tensor:
        if self.head is None:
            return self.vectors[positions].float()
        # In the model's own dtype, since its rounding is part of what is compared.
        products = self.vectors[positions].to(self.head.table.dtype) @ self.head.table.T
        return [products, *(result for _, _, result in self.head.finish(products))][-1].float()


@torch.no_grad()
def read(model: Model, windows: Windows, head: ReadOut | None = None) -> Reading:
    few = sum(map(len, windows)) * len(model.table) <= SCORES_AT_ONCE
    layer = None if few else model.module.get_output_embeddings()
    received: list[Tensor] = []

    def keep(_: Any, arguments: tuple[Tensor, ...]) -> Tensor:
        received.append(arguments[0])
        return arguments[0][..., -1:, :].contiguous()  # one position's scores show whether `head` explains them

    if layer is not None:
        head = head or model.read_out(windows[0][:4])
        with layer.register_forward_pre_hook(keep):
            last = [_logits(model, batch)[-1, -1].float() for batch in _batches(windows)]
        if len(received) == len(last) and received[-1].ndim == 3:
            ours = Reading(received[-1][-1, -1:], head).scores(slice(None))[0]
            allowed = max(1e-4, 4 * torch.finfo(model.dtype).eps) * float(last[-1].abs().max())
            if ours.shape == last[-1].shape and not (ours - last[-1]).abs().max() > allowed:
                return Reading(torch.cat([vectors[:, :-1].flatten(0, 1) for vectors in received]), head)
    return Reading(torch.cat([_logits(model, batch)[:, :-1].flatten(0, 1) for batch in _batches(windows)]), None)


def _batches(windows: Windows) -> Iterator[Windows]:
    for length, group in itertools.groupby(windows, len):
        alike, count = list(group), 2 * WINDOW // length
        yield from (alike[at : at + count] for at in range(0, len(alike), count))


def _logits(model: Model, batch: Windows) -> Tensor:
    ids, mask = model.batch_of(*batch)
    return model.module(input_ids=ids, attention_mask=mask, use_cache=False).logits


@dataclass(frozen=True)
class Divergence:
    """Position by position. The other fields are [2, positions]: the reference's, then the other's."""

    kl: Tensor
    surprise: Tensor  # −log of the chance given to the token that came
    top: Tensor
    top_chance: Tensor

    @property
    def mean(self) -> float:
        """Infinite where a score is not finite."""
        return float(self.kl.mean().nan_to_num(math.inf, math.inf))

    def effect(self) -> Effect:
        count, finite = len(self.kl), self.mean < math.inf
        error = float(self.kl.std()) / math.sqrt(count) if count > 1 else 0.0
        same = float((self.top[0] == self.top[1]).double().mean())
        figures = [self.mean, error, float(self.kl.max()), same] if finite else [math.nan] * 4
        figures += self.surprise.mean(1).exp().tolist()
        return Effect(count, *(one if math.isfinite(one) else None for one in figures))


def divergence(a: Reading, b: Reading, windows: Windows) -> Divergence:
    """`windows` are those that `b` has read, and the first of a's. Only the shared tokens count."""
    following = torch.tensor([token for window in windows for token in window[1:]], device=a.vectors.device)
    shared = min(reading.scores(slice(1)).shape[1] for reading in (a, b))
    step, parts = max(SCORES_AT_ONCE // shared, 64), []
    for start in range(0, len(following), step):
        positions = slice(start, min(start + step, len(following)))
        logs = [reading.scores(positions)[:, :shared].log_softmax(1) for reading in (a, b)]  # [positions, shared]
        surprise = torch.cat([-one.gather(1, following[positions, None]).T for one in logs])
        best = [one.max(1) for one in logs]
        chances = logs[0].exp()
        # A token that a rules out adds nothing, whatever b says of it.
        kl = logs[0].sub_(logs[1]).masked_fill_(chances == 0, 0).mul_(chances).sum(1).clamp(min=0)
        tops, chance = torch.stack([one.indices for one in best]), torch.stack([one.values.exp() for one in best])
        parts.append([one.cpu() for one in (kl, surprise, tops, chance)])
    kl, surprise, tops, chance = (torch.cat(column, -1) for column in zip(*parts, strict=True))
    return Divergence(kl.double(), surprise.double(), tops, chance)
