"""Exact activation patching: the twin runs with one activation taken from the prompt's run.

A patch cannot reach what ran before it, nor the tokens before the first that differs. So a batch of patches starts at
its first patched block, its matrices multiply only the tokens that can have changed, and only the scores that the lead
needs are worked out. Control patches check all that, and where they fail, each patch gets a whole pass.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from itertools import count, groupby
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.nn import Module

from innerproduct.base.errors import DoesNotApply
from innerproduct.probe.hooks import Hook, Site, replaced
from innerproduct.probe.listener import first_tensor
from innerproduct.probe.products import layer_matrix
from innerproduct.probe.progress import Progress
from innerproduct.probe.scoring import SCORES_AT_ONCE, leads_of, scores_at
from innerproduct.probe.tokens import Example
from innerproduct.sources.fit import WORKING

if TYPE_CHECKING:
    from innerproduct.probe.model import Model

# Fixed, and not from the memory that is free, since a batch's size can change the last bits of a result.
PASS_BYTES = KEPT_BYTES = WORKING * 2 // 5
ALIVE_AT_ONCE = 5  # tensors of the largest size that a block makes
KEPT_VECTORS = 10  # of the stream's width, for each token and block: the sites, and what the twin's layers gave


@dataclass(frozen=True)
class Patch:
    """A site, or one head of a `z`, at every position or at one."""

    site: Site
    head: int | None = None
    position: int | None = None
    from_twin: bool = False  # a control, which should change nothing


@dataclass(frozen=True)
class Patched:
    """Mean leads over the examples."""

    lead: float
    twin_lead: float
    leads: dict[Patch, float]
    whole_stream: float  # with all that enters the first block patched, which should give `lead`
    from_twin: float  # patched with the twin's own activations, which should give `twin_lead`
    rounding: float  # how far a lead can move between two passes that differ only in their order of additions


def patch_each(model: Model, examples: Sequence[Example], patches: Sequence[Patch]) -> Patched:
    for patch in patches:
        _check(model, patch)
    if model.sites.blocks("resid_pre") != list(model.any_anatomy().blocks) or not model.sites:
        raise DoesNotApply("its blocks do not each run once, on one stream")
    blocks, totals = len(model.sites.blocks("resid_pre")), torch.zeros(5, dtype=torch.float64)
    leads = dict.fromkeys(patches, 0.0)
    work = sum(len(example.prompt) for example in examples) * sum(map(partial(_cost, blocks), leads))
    progress = Progress(f"{model.name}: patching", work)
    by_length = sorted(examples, key=lambda example: len(example.prompt))
    row_bytes = ALIVE_AT_ONCE * _largest_tensor(model, by_length[-1].prompt) / len(by_length[-1].prompt)
    for length, group in groupby(by_length, key=lambda example: len(example.prompt)):
        rows = max(min(int(PASS_BYTES / (row_bytes * length)), SCORES_AT_ONCE // 64), 1)
        fitting = KEPT_BYTES // (KEPT_VECTORS * blocks * length * model.table[0].nbytes)
        # Where not even one prompt's activations can be kept, only one block's are.
        shares = (
            [[*leads]]
            if fitting or not leads
            else [[p for p in leads if p.site[1] == b] for b in {p.site[1] for p in leads}]
        )
        for batch in _in_parts([*group], max(min(rows, fitting, SCORES_AT_ONCE // len(model.table)), 1)):
            for some in shares:
                sweep = _Sweep(model, batch, some, reuse=fitting > 0)
                totals += sweep.controls() / len(shares)
                for run in sweep.runs(rows // len(batch)):
                    for patch, total in zip(run, sweep.leads(run).sum(1).tolist(), strict=True):
                        leads[patch] += total - float(sweep.twin_leads.sum())
                    progress.advance(len(batch) * length * sum(_cost(blocks, patch) for patch in run))
    lead, twin_lead, *controls = (totals / len(examples)).tolist()
    return Patched(lead, twin_lead, {p: twin_lead + moved / len(examples) for p, moved in leads.items()}, *controls)


def _check(model: Model, patch: Patch) -> None:
    [(name, block)] = model.sites.matching(patch.site)
    if name == "pattern" or (
        patch.head is not None and not (name == "z" and 0 <= patch.head < model.sites.heads(block))
    ):
        raise ValueError(f"{patch} names no activation of this model that can be changed")


def _cost(blocks: int, patch: Patch) -> int:
    return max(blocks - patch.site[1], 1)


def _largest_tensor(model: Model, prompt: list[int]) -> int:
    anatomy = model.anatomy(prompt)
    return max(size for name, size in anatomy.trace.largest.items() if anatomy.block_of(name) is not None)


def _in_parts(items: list[Any], most: int) -> Iterator[list[Any]]:
    """Of about equal size."""
    parts = -(-len(items) // most)
    return (items[len(items) * part // parts : len(items) * (part + 1) // parts] for part in range(parts))


class _Sweep:
    """Examples of one length, with what their prompts and twins gave unpatched."""

    def __init__(self, model: Model, examples: list[Example], patches: list[Patch], reuse: bool) -> None:
        self.model, self.examples, self.patches, self.shortcuts = model, examples, patches, True
        self.blocks = model.any_anatomy().blocks
        prompts, _ = model.batch_of(*(example.prompt for example in examples))
        self.ids, _ = model.batch_of(*(example.twin or [] for example in examples))
        self.differs = (prompts != self.ids).cumsum(1) > 0  # [examples, positions]: here or before
        self.first, self.last = ("resid_pre", min(self.blocks)), ("resid_pre", max(self.blocks))
        sites = {self.first, self.last, *(patch.site for patch in patches)}

        self.clock, self.time = count(), dict[Site | Module, int]()
        self.source, self.own = dict[Site, Tensor](), dict[Site, Tensor]()
        self.outputs, self.returns = dict[Module, Tensor](), dict[Module, Any]()
        scores = self._scores(prompts, [(site, partial(self._keep, self.source, site)) for site in sites])
        with ExitStack() as stack:
            for block in self.blocks.values():
                stack.enter_context(block.register_forward_hook(self._note_form))
            for module in self._token_wise() if reuse else []:
                stack.enter_context(replaced(module, "forward", partial(self._record, module, module.forward)))
            starts = {("resid_pre", block) for _, block in sites}
            hooks = [(site, partial(self._keep, self.own if site in starts else {}, site)) for site in sites | starts]
            twin_scores = self._scores(self.ids, hooks)
        self.prompt_leads, self.twin_leads = leads_of(scores, examples), leads_of(twin_scores, examples)
        if not (scores.isfinite().all() and twin_scores.isfinite().all()):
            raise DoesNotApply("some scores are not finite")
        self.rounding = max(2e-5, 2 * torch.finfo(model.dtype).eps) * scores.abs().amax(1).cpu().double()
        self.scored = self._rows_for_leads(scores.shape[1])

    def controls(self) -> Tensor:
        """Sums over the examples: both leads, both controls, and the rounding. Shortcuts that fail them are dropped."""
        with suppress(Exception):  # a block may need what a skipped one would have left for it
            found = self._controls()
            if ((found[2:4] - found[:2]).abs() <= self.rounding).all():
                return found.sum(1)
        self.shortcuts = False
        return self._controls().sum(1)

    def _controls(self) -> Tensor:
        # The first pass tries the reuse in every block, and the second the skipping of all but one.
        early, whole = self.leads([Patch(self.first, from_twin=True), Patch(self.first)])
        [late] = self.leads([Patch(self.last, from_twin=True)])
        worse = early.where((early - self.twin_leads).abs() >= (late - self.twin_leads).abs(), late)
        return torch.stack([self.prompt_leads, self.twin_leads, whole, worse, self.rounding])

    def runs(self, most: int) -> Iterator[list[Patch]]:
        """The patches that can change anything, in running order, in batches."""
        reached = self.differs.any(0).tolist()
        live = [p for p in self.patches if p.position is None or (p.position < len(reached) and reached[p.position])]
        if not (self.shortcuts and self.scored):
            most = min(most, SCORES_AT_ONCE // (len(self.model.table) * len(self.examples)))
        run: list[Patch] = []
        # A batch that spans blocks carries its later patches through blocks that they do not need.
        for _, group in groupby(sorted(live, key=lambda patch: self.time[patch.site]), key=lambda p: p.site[1]):
            for part in _in_parts([*group], max(most, 1)):
                if run and len(run) + len(part) > most // 4:
                    yield run
                    run = []
                run += part
        yield from [run] if run else []

    def leads(self, patches: list[Patch]) -> Tensor:
        """[patches, examples]. The patches are in running order."""
        hooks: list[tuple[Site, Hook]] = []
        with ExitStack() as stack:
            if self.shortcuts:
                hooks.append(self._start_late(stack, patches))
                self._reuse(stack, patches)
            if narrow := self.scored if self.shortcuts else None:
                stack.enter_context(replaced(self.model.module.get_output_embeddings(), "forward", narrow[0]))
            hooks += [(site, partial(self._patched, patches, site)) for site in {patch.site for patch in patches}]
            scores = self._scores(self.ids.repeat(len(patches), 1), hooks)
        if not narrow:
            return leads_of(scores, self.examples * len(patches)).view(len(patches), -1)
        both = (
            scores.view(len(patches), len(self.examples), -1)
            .cpu()
            .double()[:, torch.arange(len(self.examples)), narrow[1]]
        )
        return both[:, 0] - both[:, 1]

    def _scores(self, ids: Tensor, hooks: Sequence[tuple[Site, Hook]]) -> Tensor:
        rows = torch.arange(len(ids), device=ids.device)
        with self.model.sites.hooked(ids.shape, hooks):
            return scores_at(self.model, ids, torch.ones_like(ids), (rows, torch.full_like(rows, ids.shape[1] - 1)))

    def _patched(self, patches: list[Patch], site: Site, value: Tensor) -> Tensor:
        value = value.clone().unflatten(0, (len(patches), -1))  # [patches, examples, positions, ...]
        for row, patch in zip(value, patches, strict=True):
            if patch.site == site:
                at = (slice(None), *(slice(None) if i is None else i for i in (patch.position, patch.head)))
                row[at] = (self.own if patch.from_twin else self.source)[site][at]
        return value.flatten(0, 1)

    def _keep(self, kept: dict[Site, Tensor], site: Site, value: Tensor) -> None:
        kept[site], self.time[site] = value.clone(), next(self.clock)

    def _note_form(self, block: Module, _: Any, output: Any) -> None:
        self.returns[block] = None if isinstance(output, Tensor) else type(output)([None] * len(output))

    def _start_late(self, stack: ExitStack, patches: list[Patch]) -> tuple[Site, Hook]:
        def skip(block: Module, *arguments: Any, **keywords: Any) -> Any:
            x = first_tensor([*arguments, *keywords.values()])
            return type(form)([x, *form[1:]]) if (form := self.returns[block]) else x

        start = ("resid_pre", patches[0].site[1])
        for block in (block for number, block in self.blocks.items() if number < start[1]):
            # Not `forward`: the block's hooks would still read a streamed model's weights from disk.
            stack.enter_context(replaced(block, "_call_impl", partial(skip, block)))
        return start, lambda _: self.own[start].repeat(len(patches), 1, 1)

    def _token_wise(self) -> Iterator[Module]:
        """The modules that take each token alone: feed-forward parts, and the plain layers outside those."""
        anatomy, inside = self.model.any_anatomy(), {p.site[1] for p in self.patches if p.site[0] == "neurons"}
        for number, block in self.blocks.items():
            whole = [] if number in inside else anatomy.feed_forward_modules(number)
            within = {module for part in whole for module in part.modules()}
            yield from whole
            yield from (layer for layer in block.modules() if layer not in within and layer_matrix(layer) is not None)

    def _record(self, module: Module, forward: Any, *arguments: Any, **keywords: Any) -> Any:
        again, self.time[module] = module in self.time, next(self.clock)
        y, shapes = forward(*arguments, **keywords), (self.ids.shape, (self.ids.numel(),))
        one_in_one_out = len(arguments) == 1 and not keywords and isinstance(y, Tensor)
        if not again and one_in_one_out and y.shape[:-1] == arguments[0].shape[:-1] and y.shape[:-1] in shapes:
            self.outputs[module] = y.flatten(0, -2).clone()
        else:
            self.outputs.pop(module, None)
        return y

    def _reuse(self, stack: ExitStack, patches: list[Patch]) -> None:
        positions = torch.arange(self.ids.shape[1], device=self.ids.device)
        changed = torch.stack([self.differs & (positions >= (patch.position or 0)) for patch in patches])
        times = [self.time[patch.site] for patch in patches]
        final = self.model.any_anatomy().feed_forward_modules(self.last[1])[-1:]

        def partly(module: Module, forward: Any, x: Tensor) -> Tensor:
            rows = changed[: bisect_left(times, self.time[module])]  # those of the patches that have been made
            if module in final and self.time[module] == max(self.time[other] for other in self.outputs):
                rows = rows & (positions == positions[-1])  # no later token reads the others
            y, rows = self.outputs[module].repeat(len(patches), 1), rows.flatten().nonzero()[:, 0]
            if len(rows):
                some = x.flatten(0, -2).index_select(0, rows)
                y.index_copy_(0, rows, forward(some[None] if x.ndim == 3 else some).flatten(0, -2))
            return y.view(*x.shape[:-1], -1)

        for module in self.outputs:
            stack.enter_context(replaced(module, "forward", partial(partly, module, module.forward)))

    def _rows_for_leads(self, vocabulary: int) -> tuple[Any, Tensor] | None:
        """An output layer of only the rows that the leads need, and for each example where its two are."""
        head, over_mean = self.model.module.get_output_embeddings(), any(not e.rival for e in self.examples)
        if (table := layer_matrix(head)) is None or (over_mean and self.model.any_anatomy().soft_capped):
            return None
        ids = [e.target.id for e in self.examples] + [e.rival.id if e.rival else 0 for e in self.examples]
        rows, bias = table[ids], None if head.bias is None else head.bias[ids]
        for place in (len(self.examples) + i for i, example in enumerate(self.examples) if not example.rival):
            rows[place] = self.model.mean_row(vocabulary)
            if bias is not None:
                bias[place] = head.bias[:vocabulary].double().mean()
        return partial(torch.nn.functional.linear, weight=rows, bias=bias), torch.arange(len(ids)).view(2, -1)
