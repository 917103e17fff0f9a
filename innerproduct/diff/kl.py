"""What a difference does to the next token's probabilities, over a text.

Each model is run alone. Only the vectors that its output layer receives are kept, with that layer, so the KL is exact,
and neither two models nor a text's worth of scores are ever held.
"""

import gc
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor

from innerproduct.base.errors import UserError
from innerproduct.diff import thresholds as th
from innerproduct.diff.align import Entry
from innerproduct.formats.parameter_names import Parameters, as_parameters
from innerproduct.formats.protocol import Weights
from innerproduct.probe.loading import load
from innerproduct.probe.model import Model
from innerproduct.probe.offload import give_back_memory
from innerproduct.probe.readout import ReadOut
from innerproduct.results.comparison import Effect
from innerproduct.sources import fit
from innerproduct.sources.source import Source

T = TypeVar("T")
Windows = list[list[int]]
BUILT_IN_TEXT = Path(__file__).with_name("text.txt")
LOGITS = "logits"
WINDOW = 512
SCORES_AT_ONCE = 2**23
# The reference's output layer is kept where this many fit: itself, the other model's two, and one for its blocks.
TABLES_OF_ROOM = 4
# Sweeping up takes a tenth of a second, which is not worth it for a smaller model.
WORTH_SWEEPING = 10**7
# What comes of weights and settings that do not fit together.
UNFIT = (UserError, RuntimeError, ValueError, IndexError, TypeError)


@dataclass(frozen=True)
class Runner:
    """Runs a model with any weights and settings. One model is in memory at a time."""

    device: str
    memory: int | None  # in bytes; None for what is free
    held: int = 0  # how much of that the reference's hidden states take

    def run(self, source: Source, weights: Weights, use: Callable[[Model], T]) -> T:
        parameters = weights if isinstance(weights, Parameters) else as_parameters(weights, source)
        try:
            return use(load(source, self.device, self.memory, parameters, self.held))
        finally:
            if sum(stored.size for stored in weights.tensors.values()) > WORTH_SWEEPING:
                gc.collect()
                give_back_memory()

    def keeping(self, states: "HiddenStates", table: Entry) -> "HiddenStates":
        """With its output layer in memory if there is room, and else with the way to read it again."""
        room = fit.room_for_weights(self.memory) - 2 * fit.WORKING
        if states.head is None or table.shape != states.head.table.shape or TABLES_OF_ROOM * states.nbytes < room:
            return states
        return replace(states, head=replace(states.head, table=states.head.table[:0].clone()), on_disk=table)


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
class HiddenStates:
    """One model on the text, at each position that has a next token."""

    vectors: Tensor  # [positions, width], or the scores themselves where there is no `head`
    head: ReadOut | None
    on_disk: Entry | None = None  # the head's table, where there is no room to keep it

    @property
    def nbytes(self) -> int:
        return self.vectors.nbytes + (self.head.table.nbytes if self.head else 0)

    @property
    def vocabulary(self) -> int:
        return self.vectors.shape[1] if self.head is None else len(self.head.scores)

    def scores(self, positions: slice) -> Tensor:
        if self.head is None:
            return self.vectors[positions].float()
        # In the model's own dtype, since its rounding is part of what is compared.
        table, vectors = self.head.table, self.vectors[positions].to(self.head.table.dtype)
        if self.on_disk is None:
            products = vectors @ table.T
        else:
            step = max(SCORES_AT_ONCE // table.shape[1], 1)
            parts = (self.on_disk.read(slice(at, at + step)) for at in range(0, self.on_disk.shape[0], step))
            products = torch.cat([vectors @ part.to(table).T for part in parts], 1)
        return [products, *(result for _, _, result in self.head.finish(products))][-1].float()


@torch.no_grad()
def hidden_states(model: Model, windows: Windows, head: ReadOut | None = None) -> HiddenStates:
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
            ours = HiddenStates(received[-1][-1, -1:], head).scores(slice(None))[0]
            allowed = max(th.SAME_SCORES, th.ROUNDING_OF_OUTPUT * torch.finfo(model.dtype).eps) * last[-1].abs().max()
            if ours.shape == last[-1].shape and not (ours - last[-1]).abs().max() > allowed:
                return HiddenStates(torch.cat([vectors[:, :-1].flatten(0, 1) for vectors in received]), head)
    return HiddenStates(torch.cat([_logits(model, batch)[:, :-1].flatten(0, 1) for batch in _batches(windows)]), None)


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
    nll: Tensor  # −log of the chance given to the token that came
    top: Tensor
    top_chance: Tensor

    @property
    def mean(self) -> float:
        """Infinite where a score is not finite."""
        return float(self.kl.mean().nan_to_num(math.inf, math.inf))

    def effect(self) -> Effect:
        same = float((self.top[0] == self.top[1]).double().mean())
        figures = [self.mean, standard_error(self.kl), float(self.kl.max()), same]
        figures = (figures if self.mean < math.inf else [math.nan] * 4) + self.nll.mean(1).exp().tolist()
        return Effect(len(self.kl), *(figure if math.isfinite(figure) else None for figure in figures))


def standard_error(values: Tensor) -> float:
    return float(values.std()) / math.sqrt(len(values)) if len(values) > 1 else 0.0


def divergence(a: HiddenStates, b: HiddenStates, windows: Windows) -> Divergence:
    """`windows` are those that `b` has read, and the first of a's. Only the shared tokens count."""
    following = torch.tensor([token for window in windows for token in window[1:]], device=a.vectors.device)
    shared = min(a.vocabulary, b.vocabulary)
    step, parts = max(SCORES_AT_ONCE // shared, 32), []
    for start in range(0, len(following), step):
        positions = slice(start, min(start + step, len(following)))
        logs = [states.scores(positions)[:, :shared].log_softmax(1) for states in (a, b)]  # [positions, shared]
        nll = torch.cat([-side.gather(1, following[positions, None]).T for side in logs])
        best = [side.max(1) for side in logs]
        chances = logs[0].exp()
        # A token that a rules out adds nothing, whatever b says of it.
        kl = logs[0].sub_(logs[1]).masked_fill_(chances == 0, 0).mul_(chances).sum(1).clamp(min=0)
        top, chance = torch.stack([side.indices for side in best]), torch.stack([side.values.exp() for side in best])
        parts.append([column.cpu() for column in (kl, nll, top, chance)])
    kl, nll, top, chance = (torch.cat(column, -1) for column in zip(*parts, strict=True))
    return Divergence(kl.double(), nll.double(), top, chance)


def first_output(output: Any) -> Tensor | None:
    """Of what a module returns."""
    first = output[0] if isinstance(output, tuple | list) and output else output
    return first if isinstance(first, Tensor) else None


def output_gap(a: Tensor, b: Tensor | None, average: Callable[[Tensor], Tensor] = torch.mean) -> float | None:
    """‖b − a‖ / ‖a‖, as a mean over positions, since one position's vector can dwarf all the others.

    None where the two cannot be set side by side, or only one is finite.
    """
    if b is None or a.shape != b.shape or not torch.equal(a.isfinite(), b.isfinite()):
        return None
    a, b = (tensor.double().nan_to_num(0, 0, 0) for tensor in (a, b))
    sizes = a.norm(dim=-1).where(a.any(-1), b.norm(dim=-1))
    return float(average(((b - a).norm(dim=-1) / sizes).nan_to_num(0)))
