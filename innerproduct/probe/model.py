"""A loaded model, as the steps see it."""

import inspect
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from innerproduct.formats.parameter_names import Parameters
from innerproduct.probe import operations as kinds
from innerproduct.probe.offload import Offload
from innerproduct.probe.operations import Trace
from innerproduct.probe.products import Product, watching
from innerproduct.probe.readout import ReadOut
from innerproduct.probe.structure import Anatomy
from innerproduct.probe.tokens import Tokens
from innerproduct.sources.fit import context_length
from innerproduct.sources.source import Source

# Past this length only the last position is scored, since all the scores would take gigabytes.
LONG_PROMPT = 256
OBSERVATIONS = 4
TOKENS_TOGETHER = 2048  # bounds the activations that wait their turn at a block


@dataclass(frozen=True)
class Observation:
    """What one traced pass on one prompt saw."""

    anatomy: Anatomy
    read_out: ReadOut


class Model:
    """`module` and `tokenizer` are transformers' own. Steps share them, so each leaves them as it found them."""

    def __init__(
        self, module: Any, tokenizer: Any, weights: Any = None, source: Any = None, stream: Offload | None = None
    ) -> None:
        self.weights: Parameters = weights  # as they are stored, by the module's parameter names
        self.source: Source = source
        self.streamed = stream is not None  # some blocks are read from disk in each pass
        self._stream = stream
        self.module = module.eval().requires_grad_(False)
        self.tokenizer = tokenizer
        self.table: Tensor = module.get_input_embeddings().weight  # [vocabulary, width]
        self.tokens = Tokens(tokenizer, len(self.table), context_length(module.config.to_dict()))
        self.dtype: torch.dtype = module.dtype
        self.unused_tensors: list[str] = []
        self._keeps_logits = "logits_to_keep" in inspect.signature(module.forward).parameters
        self._observed: dict[tuple[int, ...], Observation] = {}

    def batch_of(self, *prompts: list[int]) -> tuple[Tensor, Tensor]:
        """Ids and mask, padded on the right. No real token looks right, so any id serves as padding."""
        longest = max(map(len, prompts))
        ids = [prompt + prompt[-1:] * (longest - len(prompt)) for prompt in prompts]
        mask = [[1] * len(prompt) + [0] * (longest - len(prompt)) for prompt in prompts]
        return torch.tensor(ids, device=self.table.device), torch.tensor(mask, device=self.table.device)

    @torch.no_grad()
    def forward(self, ids: Tensor, mask: Tensor, last_only: bool = False) -> Tensor:
        """The scores at the last position: [batch, vocabulary]."""
        last_only = self._keeps_logits and (last_only or ids.shape[1] > LONG_PROMPT)
        # By index, which copies. A slice would leave gaps, and PyTorch would then copy the table for each batch row.
        keep = {"logits_to_keep": torch.tensor([ids.shape[1] - 1], device=ids.device)} if last_only else {}
        return self.module(input_ids=ids, attention_mask=mask, use_cache=False, **keep).logits[:, -1]

    def scores(self, prompt: list[int]) -> Tensor:
        return self.forward(*self.batch_of(prompt))[0]

    def watch(self, prompts: list[list[int]], on_product: Callable[[Product], None]) -> tuple[Trace, Tensor | None]:
        """Run once, and hand over each weight product as it happens. No scores come back if the watcher stops it."""
        ids, mask = self.batch_of(*prompts)
        scores = None
        with watching(self.module, ids, on_product) as trace:
            scores = self.forward(ids, mask)
        return trace, scores

    def anatomy(self, prompt: list[int]) -> Anatomy:
        return self.observe(prompt).anatomy

    def any_anatomy(self, token: int) -> Anatomy:
        """For questions whose answer does not depend on the prompt."""
        return self.anatomy(list(next(iter(self._observed), [token] * 3)))

    def read_out(self, prompt: list[int]) -> ReadOut:
        return self.observe(prompt).read_out

    def last_vector(self, prompt: list[int]) -> Tensor:
        """What the output layer receives at the last position. The same as `read_out(prompt).h`, but quicker."""
        return self.last_vectors([prompt])[0]

    def last_vectors(self, prompts: list[list[int]]) -> list[Tensor]:
        """Each exactly as it is alone. A streamed model reads its blocks once for many prompts."""
        head, received = self.module.get_output_embeddings(), threading.local()

        def run(prompt: list[int]) -> Tensor | None:
            received.inputs = ()
            self.forward(*self.batch_of(prompt), last_only=True)
            return received.inputs[0].flatten(0, -2)[-1].clone() if received.inputs else None

        found: list[Tensor | None] = [None] * len(prompts)
        if head is not None:
            with head.register_forward_pre_hook(lambda _, arguments: setattr(received, "inputs", arguments)):
                found = [vector for some in _groups(prompts) for vector in self._together(run, some)]
        return [self.read_out(prompt).h if h is None else h for prompt, h in zip(prompts, found, strict=True)]

    def _together(self, function: Callable[[Any], Any], items: list[Any]) -> list[Any]:
        return self._stream.together(function, items) if self._stream and items[1:] else [*map(function, items)]

    @cached_property
    def provenance(self) -> dict[str, Any]:
        hashes = self.source.hash_weights() if self.source else {}
        return {"weight_hashes": hashes, "unused_tensors": self.unused_tensors}

    @cached_property
    def row_lengths(self) -> Tensor:
        return torch.cat([rows.float().norm(dim=1) for rows in self.table.split(4096)])

    def observe(self, prompt: list[int]) -> Observation:
        """The last few are kept, so steps that read one prompt share one traced pass."""
        if tuple(prompt) not in self._observed:
            last: dict[str, Product] = {}
            trace, scores = self.watch([prompt], lambda product: last.update(head=product))
            assert scores is not None
            anatomy, head = Anatomy(self.module, trace), last["head"]
            position = [operation is anatomy.head for operation in trace.operations].index(True)
            after = [operation for operation in trace.operations[position:] if operation.kind == kinds.SCALAR]
            bias = self.module.get_parameter(anatomy.head.bias) if anatomy.head.bias else None
            h = head.x.flatten(0, -2)[-1].to(head.weight.dtype)
            self._observed = dict(list(self._observed.items())[1 - OBSERVATIONS :])
            self._observed[tuple(prompt)] = Observation(
                anatomy, ReadOut(h, head.weight, bias, after, scores[0].clone())
            )
        return self._observed[tuple(prompt)]


def _groups(prompts: list[list[int]]) -> list[list[list[int]]]:
    size = max(TOKENS_TOGETHER // max(map(len, prompts), default=1), 1)
    return [prompts[start : start + size] for start in range(0, len(prompts), size)]
