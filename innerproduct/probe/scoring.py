"""Scores, leads and losses at chosen positions. The output layer is spared all others."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.nn import Module

from innerproduct.probe.progress import Progress
from innerproduct.probe.tokens import Example

if TYPE_CHECKING:
    from innerproduct.probe.model import Model

Places = tuple[Tensor, Tensor]  # rows of a batch, and a position in each
SCORES_AT_ONCE = 2**23
KEPT_VALUES = 2**22  # prompts × blocks × width: a followed pass keeps several vectors for each prompt and block
MOST_PADDING = 256  # tokens that one longer prompt may add to the others, past which a further pass is cheaper
BATCH_TOKENS = 1024


@torch.no_grad()
def scores_at(model: Model, ids: Tensor, mask: Tensor, places: Places) -> Tensor:
    """[places, vocabulary]"""
    return next(_scores_in_parts(model, ids, mask, places, len(places[0]), nullcontext()))


@torch.no_grad()
def nll_at(model: Model, ids: Tensor, mask: Tensor, places: Places, wanted: Tensor, hooked: Any = None) -> Tensor:
    """[places]: the loss in nats on the `wanted` token at each. `hooked` is a context to run the pass in."""
    size = max(SCORES_AT_ONCE // len(model.table), 1)
    parts = zip(
        _scores_in_parts(model, ids, mask, places, size, hooked or nullcontext()), wanted.split(size), strict=True
    )
    return torch.cat(
        [torch.nn.functional.cross_entropy(scores.float(), some, reduction="none") for scores, some in parts]
    )


def _scores_in_parts(
    model: Model, ids: Tensor, mask: Tensor, places: Places, size: int, hooked: AbstractContextManager[Any]
) -> Iterator[Tensor]:
    """Each later part rides on a pass of one token, so that whatever follows the output layer is the model's own."""
    waiting: list[Tensor] = []
    narrowed = False

    def narrow(_: Module, arguments: tuple[Any, ...]) -> tuple[Any, ...] | None:
        nonlocal narrowed
        if not narrowed and arguments and arguments[0].shape[:-1] == ids.shape:
            narrowed = True
            waiting.extend(arguments[0][places].split(size))
        return (waiting.pop(0)[None], *arguments[1:]) if narrowed else None

    def run(ids: Tensor, mask: Tensor) -> Tensor:
        with ExitStack() as stack:
            if (head := model.module.get_output_embeddings()) is not None:
                stack.enter_context(head.register_forward_pre_hook(narrow))
            return model.module(input_ids=ids, attention_mask=mask, use_cache=False).logits

    with hooked:
        scores = run(ids, mask)
    yield from [scores[0]] if narrowed else scores[places].split(size)
    while waiting:
        yield run(ids[:1, :1], mask[:1, :1])[0]


def leads_of(scores: Tensor, examples: Sequence[Example]) -> Tensor:
    """[examples], in float64: each target's score, less its rival's or the mean of all."""
    return torch.stack(
        [
            row[example.target.id] - (row[example.rival.id] if example.rival else row.mean())
            for row, example in zip(scores.cpu().double(), examples, strict=True)
        ]
    )


def log_probabilities(model: Model, continuations: Sequence[tuple[list[int], list[int]]]) -> list[float]:
    totals = [0.0] * len(continuations)
    lengths = {index: len(prompt) + len(rest) - 1 for index, (prompt, rest) in enumerate(continuations) if rest}
    for indices in batches(model, lengths, "scoring whole answers"):
        batch = [continuations[index] for index in indices]
        ids, mask = model.batch_of(*(prompt + rest[:-1] for prompt, rest in batch))
        spots = [(row, len(p) - 1 + at, token) for row, (p, rest) in enumerate(batch) for at, token in enumerate(rest)]
        rows, positions, wanted = torch.tensor(spots, device=ids.device).T
        for row, nll in zip(rows.tolist(), nll_at(model, ids, mask, (rows, positions), wanted).tolist(), strict=True):
            totals[indices[row]] -= nll
    return totals


def batches(model: Model, lengths: Mapping[int, int], doing: str) -> Iterator[list[int]]:
    """The keys of `lengths`, shortest first, in batches whose memory does not grow with their number."""
    if not lengths:
        return
    blocks = len(model.any_anatomy().blocks)
    most = min(SCORES_AT_ONCE // len(model.table), KEPT_VALUES // (model.table.shape[1] * max(blocks, 1)))
    progress, batch = Progress(f"{model.name}: {doing}", sum(lengths.values())), list[int]()
    for index in sorted(lengths, key=lengths.__getitem__):
        before, length = lengths[batch[-1]] if batch else 0, lengths[index]
        full = len(batch) >= most or (len(batch) + 1) * length > BATCH_TOKENS
        if batch and (full or len(batch) * (length - before) > MOST_PADDING or before <= model.rope_switch < length):
            yield batch
            progress.advance(sum(lengths[done] for done in batch))
            batch = []
        batch.append(index)
    yield batch
