"""A loaded model, for a notebook and for a step. docs/api.md describes it."""

import inspect
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypedDict

import torch
from torch import Tensor

from innerproduct.base.errors import DoesNotApply, UserError
from innerproduct.formats.parameter_names import Parameters
from innerproduct.formats.summary import Summary, summarise
from innerproduct.probe import patching, scoring, up_projection
from innerproduct.probe.attention.by_hand import Attended
from innerproduct.probe.attribution import follow, neurons, shares
from innerproduct.probe.attribution.diagram import BlockDiagram
from innerproduct.probe.attribution.lead import weighted_rows
from innerproduct.probe.hooks import Cache, Hooks, Site, Sites
from innerproduct.probe.oddities import oddities
from innerproduct.probe.offload import Offload
from innerproduct.probe.operations import ATTENTION, Trace
from innerproduct.probe.products import Product, layer_matrix, watching
from innerproduct.probe.readout import ReadOut
from innerproduct.probe.sites import find_sites
from innerproduct.probe.structure import Anatomy
from innerproduct.probe.tokens import Example, Texts, Tokens
from innerproduct.sources.fit import context_length
from innerproduct.sources.source import Source
from innerproduct.text import dtype_name

# Past this length only the last position is scored, since all the scores would take gigabytes.
LONG_PROMPT = 256
OBSERVATIONS = 4
TOKENS_TOGETHER = 2048  # bounds the activations that wait their turn at a block


@dataclass(frozen=True)
class Observation:
    """What one traced pass on one prompt saw."""

    anatomy: Anatomy
    read_out: ReadOut


class Provenance(TypedDict):
    weight_hashes: dict[str, str]
    unused_tensors: list[str]


class Model:
    """`module` and `tokenizer` are transformers' own."""

    def __init__(
        self, module: Any, tokenizer: Any, weights: Any = None, source: Any = None, stream: Offload | None = None
    ) -> None:
        self.weights: Parameters = weights  # as they are stored, by the module's parameter names
        self.source: Source = source
        self.name: str = source.name if source else type(module).__name__
        self.streamed = stream is not None  # some blocks are read from disk in each pass
        self._offload = stream
        self.module = module.eval().requires_grad_(False)
        self.tokenizer = tokenizer
        self.table: Tensor = module.get_input_embeddings().weight  # [vocabulary, width]
        self.tokens = Tokens(tokenizer, len(self.table), context_length(module.config.to_dict()))
        self.dtype: torch.dtype = module.dtype
        self.unused_tensors: list[str] = []
        self._keeps_logits = "logits_to_keep" in inspect.signature(module.forward).parameters
        self._observed: dict[tuple[int, ...], Observation] = {}
        self._followed: tuple[list[int], follow.Followed] | None = None
        self._mean_row: Tensor | None = None

    def __repr__(self) -> str:
        return f"Model({self.name!r}, {type(self.module).__name__}, {dtype_name(self.dtype)})"

    # Hooks

    @cached_property
    def sites(self) -> Sites:
        """Where this model can be hooked, as (name, block)."""
        return find_sites(self)

    def run_with_hooks(self, texts: Texts, hooks: Hooks) -> Tensor:
        """The logits: [batch, position, vocabulary]. Each hook gets a copy of its site's activation to change."""
        return self.run_with_cache(texts, sites=[], hooks=hooks)[0]

    @torch.no_grad()
    def run_with_cache(
        self, texts: Texts, sites: Iterable[Site | str] | None = None, hooks: Hooks | None = None
    ) -> tuple[Tensor, Cache]:
        """The logits, and the activation at each of `sites`. A shorter text's last position is repeated to the end."""
        rows, cache = self._rows(texts), Cache()
        ids, mask = self.batch_of(*rows)
        cache.lengths = [len(row) for row in rows]

        def padded(value: Tensor, axis: int = 1) -> Tensor:
            for row, length in zip(value.movedim(axis, 1), cache.lengths, strict=True):
                row[length:] = row[length - 1]
            return value

        def keep(site: Site, value: Tensor) -> None:
            cache[site] = padded(value.clone(), 2 if site[0] == "pattern" else 1)

        wanted = self.sites if sites is None else [sites] if isinstance(sites, str) else sites
        keeping = [(site, partial(keep, site)) for site in self.sites.matching(*wanted)]
        with self.sites.hooked(ids.shape, [*self.sites.guarded(hooks), *keeping]):
            logits = self.module(input_ids=ids, attention_mask=mask, use_cache=False).logits
        return padded(logits), cache

    def leads(self, examples: Sequence[Example], hooks: Hooks | None = None) -> list[float]:
        """From one batch: each target's score, less its rival's or the mean of all scores."""
        if not isinstance(examples, Sequence) or not all(isinstance(example, Example) for example in examples):
            raise UserError("leads takes a list of examples, as in [model.tokens.example(prompt, target)].")
        ids, mask = self.batch_of(*self._rows([example.prompt for example in examples]))
        with self.sites.hooked(ids.shape, self.sites.guarded(hooks)):
            scores = scoring.scores_at(self, ids, mask, (torch.arange(len(ids), device=ids.device), mask.sum(1) - 1))
        return scoring.leads_of(scores, examples).tolist()

    def losses(self, texts: Texts, hooks: Hooks | None = None) -> Tensor:
        """In nats, on each token after the first: [batch, position - 1]. NaN past a shorter text's end."""
        ids, mask = self.batch_of(*self._rows(texts))
        rows, positions = mask[:, 1:].nonzero().T
        losses = torch.full(ids[:, 1:].shape, torch.nan, device=ids.device)
        if len(rows):
            hooked = self.sites.hooked(ids.shape, self.sites.guarded(hooks)) if hooks else None
            losses[rows, positions] = scoring.nll_at(
                self, ids, mask, (rows, positions), ids[rows, positions + 1], hooked
            )
        return losses

    def log_probabilities(self, continuations: Sequence[tuple[list[int], list[int]]]) -> list[float]:
        """For each prompt and the ids that follow it, the logarithm of the chance of all those ids in turn."""
        return scoring.log_probabilities(self, continuations)

    def patch(self, examples: Sequence[Example], patches: Sequence[patching.Patch]) -> patching.Patched:
        """The mean lead of the examples' twins, with each patch in turn taken from their prompts."""
        return patching.patch_each(self, examples, patches)

    def _rows(self, texts: Texts) -> list[list[int]]:
        rows = self.tokens.rows_of(texts)
        if min(map(len, rows)) <= self.rope_switch < max(map(len, rows)):
            raise UserError(f"past {self.rope_switch} tokens this model turns a whole batch by other angles. Split it.")
        return rows

    # Plain passes

    def batch_of(self, *prompts: list[int]) -> tuple[Tensor, Tensor]:
        """Ids and mask, padded on the right. No real token looks right, so any id serves as padding."""
        longest = max(map(len, prompts))
        ids = [prompt + prompt[-1:] * (longest - len(prompt)) for prompt in prompts]
        mask = [[1] * len(prompt) + [0] * (longest - len(prompt)) for prompt in prompts]
        return torch.tensor(ids, device=self.table.device), torch.tensor(mask, device=self.table.device)

    @cached_property
    def rope_switch(self) -> int:
        """LongRoPE turns every prompt of a batch by other angles, once the longest passes this length. Else 0."""
        rope = getattr(self.module.config.get_text_config(), "rope_parameters", None) or {}
        return rope.get("original_max_position_embeddings", 0) if rope.get("rope_type") == "longrope" else 0

    @torch.no_grad()
    def forward(self, ids: Tensor, mask: Tensor, last_only: bool = False) -> Tensor:
        """The scores at the last position: [batch, vocabulary]."""
        last_only = self._keeps_logits and (last_only or ids.shape[1] > LONG_PROMPT)
        # By index, which copies. A slice would leave gaps, and PyTorch would then copy the table for each batch row.
        keep = {"logits_to_keep": torch.tensor([ids.shape[1] - 1], device=ids.device)} if last_only else {}
        return self.module(input_ids=ids, attention_mask=mask, use_cache=False, **keep).logits[:, -1]

    def scores(self, prompt: list[int] | str) -> Tensor:
        return self.forward(*self.batch_of(self.tokens.encode(prompt) if isinstance(prompt, str) else prompt))[0]

    def scores_from(self, ids: list[int], position: int) -> Tensor:
        """The scores after the token at `position`, and after each later one: [positions, vocabulary]."""
        positions = torch.arange(position, len(ids), device=self.table.device)
        return scoring.scores_at(self, *self.batch_of(ids), (torch.zeros_like(positions), positions))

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
            size = max(TOKENS_TOGETHER // max(map(len, prompts), default=1), 1)
            groups = [prompts[start : start + size] for start in range(0, len(prompts), size)]
            with head.register_forward_pre_hook(lambda _, arguments: setattr(received, "inputs", arguments)):
                found = [vector for group in groups for vector in self._together(run, group)]
        return [self.read_out(prompt).h if h is None else h for prompt, h in zip(prompts, found, strict=True)]

    def _together(self, function: Callable[[Any], Any], items: list[Any]) -> list[Any]:
        return self._offload.together(function, items) if self._offload and items[1:] else [*map(function, items)]

    # Matrices

    def watch(self, prompts: list[list[int]], on_product: Callable[[Product], None]) -> tuple[Trace, Tensor | None]:
        """Run once, and hand over each weight product as it happens. No scores come back if the watcher stops it."""
        ids, mask = self.batch_of(*prompts)
        scores = None
        with watching(self.module, ids, on_product) as trace:
            scores = self.forward(ids, mask)
        return trace, scores

    def observe(self, prompt: list[int]) -> Observation:
        """The last few are kept, so steps that read one prompt share one traced pass."""
        if tuple(prompt) not in self._observed:
            last: dict[str, Product] = {}
            trace, scores = self.watch([prompt], lambda product: last.update(head=product))
            assert scores is not None
            anatomy, head = Anatomy(self.module, trace), last["head"]
            bias = self.module.get_parameter(anatomy.head.bias) if anatomy.head.bias else None
            h = head.x.flatten(0, -2)[-1].to(head.weight.dtype)
            read_out = ReadOut(h, head.weight, bias, anatomy.after_head, scores[0].clone())
            self._observed = dict(list(self._observed.items())[1 - OBSERVATIONS :])
            self._observed[tuple(prompt)] = Observation(anatomy, read_out)
        return self._observed[tuple(prompt)]

    def forget(self) -> None:
        """Drop the passes that are kept. Weights that were changed since would not show in them."""
        self._observed, self._followed, self._mean_row = {}, None, None
        vars(self).pop("row_lengths", None)

    def anatomy(self, prompt: list[int]) -> Anatomy:
        return self.observe(prompt).anatomy

    def any_anatomy(self, token: int = 0) -> Anatomy:
        """For questions whose answer does not depend on the prompt."""
        return self.anatomy(list(next(iter(self._observed), [token] * 3)))

    def read_out(self, prompt: list[int]) -> ReadOut:
        return self.observe(prompt).read_out

    def product(self, prompts: list[list[int]], parameter: str) -> Product:
        """The first product with the parameter of this name."""
        return up_projection.catch(self, prompts, parameter)

    def up_projection(self, prompt: list[int], batch: list[list[int]] | None = None) -> Product:
        """The first feed-forward part's widening matrix at work on the prompt, or that same matrix on a batch."""
        if batch is None:
            return up_projection.catch_widening(self, prompt)
        return up_projection.catch_batch(self, prompt, batch)

    @cached_property
    def row_lengths(self) -> Tensor:
        return torch.cat([rows.float().norm(dim=1) for rows in self.table.split(4096)])

    def mean_row(self, count: int) -> Tensor:
        """Of the output layer's first `count`, in float64."""
        if self._mean_row is None and (table := layer_matrix(self.module.get_output_embeddings())) is not None:
            self._mean_row = weighted_rows(torch.ones(count, dtype=torch.float64), table[:count]) / count
        assert self._mean_row is not None
        return self._mean_row

    # Where a score comes from

    def follow(self, prompt: list[int]) -> follow.Followed:
        """The latest is kept, so the methods below share one pass."""
        if self._followed is None or self._followed[0] != prompt:
            self._followed = (list(prompt), follow.follow(self, [prompt], self.anatomy(prompt), in_detail=True))
        return self._followed[1]

    def split(self, example: Example) -> shares.Shares:
        """The lead as a sum of shares: the embedding's, and those of each block's parts and heads."""
        return shares.split_prompt(self, example)

    def split_each(self, examples: Sequence[Example]) -> Iterator[tuple[int, shares.Shares | str]]:
        """In batches, and in no set order: each example's index, with its shares or the reason why it has none."""
        return shares.split_each(self, examples)

    def neuron_shares(self, example: Example) -> Iterator[neurons.Neurons]:
        return neurons.neuron_shares(self, example)

    def attention(self, prompt: list[int]) -> list[Attended]:
        """Each attention at the last position, worked out again in float64."""
        seen = self.follow(prompt)
        if not seen.attended:
            unread = seen.anatomy.trace.of_kind(ATTENTION)
            raise DoesNotApply(
                "its attention takes a form that is not read" if unread else "this model has no attention"
            )
        if len(seen.outputs) > len(seen.anatomy.blocks):
            raise DoesNotApply("its blocks run more than once, so a head has no one set of weights")
        return seen.attended

    def diagram(self, prompt: list[int]) -> BlockDiagram | None:
        """One block as boxes, in the order in which each depends on the others."""
        return self.follow(prompt).diagram

    def lens(self, prompt: list[int]) -> Tensor:
        """The scores as if the model ended after each block: [blocks, vocabulary]."""
        return follow.logit_lens(self, prompt)

    # The checkpoint

    @cached_property
    def provenance(self) -> Provenance:
        hashes = self.source.hash_weights() if self.source else {}
        return {"weight_hashes": hashes, "unused_tensors": self.unused_tensors}

    def storage(self) -> Summary:
        return summarise(self.weights)

    @property
    def not_simulated(self) -> list[str]:
        """What the checkpoint's own runtime would also quantise, and is run here as it is."""
        return self.source.runtime.not_run if self.source else []

    def oddities(self) -> list[str]:
        """What a reader should know about a checkpoint that loads all the same."""
        return oddities(self)
