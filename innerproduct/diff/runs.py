"""Both models as they are, one after the other: on the text, and module by module on the prompt."""

from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from innerproduct.base.errors import UserError, describe
from innerproduct.diff import thresholds as th
from innerproduct.diff.align import Alignment
from innerproduct.diff.kl import (
    BUILT_IN_TEXT,
    LOGITS,
    UNFIT,
    Divergence,
    HiddenStates,
    Runner,
    Windows,
    cut_into_windows,
    divergence,
    first_output,
    hidden_states,
    output_gap,
)
from innerproduct.diff.tokenizer_diff import TokenizerDiff, Tokenizing
from innerproduct.probe.loading import load_tokenizer
from innerproduct.probe.model import Model
from innerproduct.probe.tokens import Tokens
from innerproduct.probe.tolerance import coarsest
from innerproduct.results.outcome import plain
from innerproduct.results.stored_comparison import Evidence, Row
from innerproduct.sources import fit
from innerproduct.text import dtype_name

KEPT_POSITIONS = 8  # of a long prompt, the last are kept, and the mean of the others
NO_DIVERGENCE = Evidence(first_divergence=None, first_gap=None, one_not_finite=False)


@dataclass(frozen=True)
class Request:
    prompt: str
    text: str | None = None  # in place of the built-in one
    costs: bool = False  # also rank where quantisation costs most
    device: str = "cpu"
    memory: int | None = None  # in bytes; by default, what is free


@dataclass(frozen=True)
class Recording:
    """Every module's output for one prompt, kept so that another model can be set against it later."""

    outputs: dict[str, Tensor]  # in the order in which the modules finish
    blocks: dict[str, int]
    ids: list[int]
    dtype: str
    top: list[Row]
    tied_head: str | None


class Runs:
    """Both read the reference's ids, so that a tokenizer's fault is not blamed on the weights."""

    windows: Windows
    tokens: Tokens
    vocabulary: TokenizerDiff

    def __init__(self, alignment: Alignment, request: Request) -> None:
        self.alignment, self.request, self.runner = alignment, request, Runner(request.device, request.memory)
        self.text = BUILT_IN_TEXT.read_text("utf-8") if request.text is None else request.text
        self.second: Recording | None = None
        self.as_it_is: Divergence | None = None
        self.refusal: str | None = None  # why the second model does not run
        a, b = alignment.sides
        try:
            self.first, self.reference = self.runner.run(a.source, a.parameters, self._run_reference)
        except UserError as error:
            raise error if hasattr(self, "tokens") else UserError(f"the reference does not load: {error}") from None
        self.runner = replace(self.runner, held=self.reference.nbytes)
        try:
            self.runner.run(b.source, b.parameters, self._run_second)
        except UNFIT as error:
            self.refusal = str(error) if isinstance(error, UserError) else f"it does not run ({describe(error)})"
        if not hasattr(self, "vocabulary"):
            try:
                self._diff_tokenizers(load_tokenizer(b.source))
            except UserError as error:
                raise UserError(f"the second model does not load: {error}") from None

    @property
    def contexts(self) -> list[int | None]:
        return [fit.context_length(side.config.to_dict()) for side in self.alignment.sides]

    @property
    def dtypes(self) -> list[str]:
        return [self.first.dtype, (self.second or self.first).dtype]

    def on_the_prompt(
        self, changed: set[str], casts: list[torch.dtype], settings_differ: bool
    ) -> tuple[Evidence, list[Row]]:
        """With a row for each module. `changed` are the tensors that differ by more than one of the `casts`."""
        first, second = self.first, self.second
        outputs, modules = _side_by_side(first, second, changed)
        if second is None:
            return outputs | {"config_untested": True}, modules
        if first.dtype != second.dtype or (casts and first.dtype != "float32"):
            casts = casts + [getattr(torch, dtype) for dtype in self.dtypes]
        seen = _first_divergence(first, second, coarsest(*casts) if casts else None, changed)
        by_config = self._config_alone() if settings_differ and casts else seen
        # With no tensor changed, only rounding or the config is left, and rounding is no divergence.
        causes = [seen] * bool(changed or seen["one_not_finite"]) + [by_config or seen] * settings_differ
        earliest = (cause for name in first.outputs for cause in causes if cause["first_divergence"] == name)
        return outputs | next(earliest, NO_DIVERGENCE) | {"config_untested": by_config is None}, modules

    def _run_reference(self, model: Model) -> tuple[Recording, HiddenStates]:
        self.tokens = Tokens(model.tokenizer, len(model.table), None)
        self.windows = cut_into_windows(model.tokenizer, self.text, min(filter(None, self.contexts), default=None))
        recording, states = self._observe(model)
        return recording, self.runner.keeping(states, self.alignment.output_layer)

    def _run_second(self, model: Model) -> None:
        self._diff_tokenizers(model.tokenizer)
        if self.alignment.alike or self.vocabulary.same_meaning:
            self.second, states = self._observe(model)
            self.as_it_is = divergence(self.reference, states, self.windows)

    def _observe(self, model: Model) -> tuple[Recording, HiddenStates]:
        if (largest := max(map(max, self.windows))) >= len(model.table):
            raise UserError(f"the reference's tokenizer gives the id {largest}, past the end of the embedding table")
        recording = record_outputs(model, self.tokens.tokenizer, self.request.prompt)
        return recording, hidden_states(model, self.windows, model.read_out(recording.ids))

    def _diff_tokenizers(self, second: Any) -> None:
        a, b = (
            Tokenizing(
                tokenizer, side.source, len(side.parameters.skeleton.get_input_embeddings().weight), side.image_tokens
            )
            for tokenizer, side in zip((self.tokens.tokenizer, second), self.alignment.sides, strict=True)
        )
        self.vocabulary = TokenizerDiff(a, b, self.text)

    def _config_alone(self) -> Evidence | None:
        """A cast would hide a setting's effect, so the other's weights are run under each config in turn."""
        second, record = (
            self.alignment.sides[1],
            partial(record_outputs, tokenizer=self.tokens.tokenizer, prompt=self.request.prompt),
        )
        with suppress(*UNFIT):
            sources = [replace(second.source, settings=side.source.settings) for side in self.alignment.sides]
            ours, theirs = (self.runner.run(source, second.parameters.stored, record) for source in sources)
            return _first_divergence(ours, theirs, None, set())
        return None


def record_outputs(model: Model, tokenizer: Any, prompt: str) -> Recording:
    """`tokenizer` is the reference's."""
    tokens = Tokens(tokenizer, len(model.table), model.tokens.context)
    ids, outputs = tokens.encode(prompt, "prompt"), dict[str, Tensor]()

    def keep(name: str, _: Any, __: Any, output: Any) -> None:
        first = first_output(output)
        if first is not None and first.is_floating_point() and first.numel() and name not in outputs:
            rows = first.reshape(-1, first.shape[-1] if first.ndim else 1)
            if len(rows) > KEPT_POSITIONS:
                earlier = rows[:-KEPT_POSITIONS].float().mean(0, keepdim=True).to(rows.dtype)
                rows = torch.cat([earlier, rows[-KEPT_POSITIONS:]])
            outputs[name] = rows.cpu().clone(memory_format=torch.contiguous_format)

    with ExitStack() as stack:
        for name, module in model.module.named_modules():
            stack.enter_context(module.register_forward_hook(partial(keep, name)))
        scores = model.scores(ids)
    outputs[LOGITS], anatomy = scores.cpu().clone(), model.anatomy(ids)
    blocks = {f"{anatomy.stack}.{index}": index for index in anatomy.blocks}
    tied = f"{anatomy.head.module}.weight" if torch.equal(model.read_out(ids).table, model.table) else None
    return Recording(outputs, blocks, ids, dtype_name(model.dtype), plain(tokens.top(scores)), tied)


def _first_divergence(a: Recording, b: Recording, precision: torch.dtype | None, changed: set[str]) -> Evidence:
    """`precision` is given where the two were rounded differently, and `changed` are tensors that really differ."""
    floor, largest = th.ROUNDING_OF_OUTPUT * torch.finfo(precision or torch.float32).eps, 0.0
    for name, ours in a.outputs.items():
        gap = output_gap(ours, theirs := b.outputs.get(name))
        # With equal rounding, equal weights give equal outputs, so nothing builds up.
        if gap is None or gap > floor + (th.JUMP * largest if precision and not _owns(name, changed) else 0):
            overflow = gap is None and theirs is not None and theirs.shape == ours.shape
            return {"first_divergence": name, "first_gap": gap, "one_not_finite": overflow}
        largest = max(largest, gap)
    return NO_DIVERGENCE


def _side_by_side(a: Recording, b: Recording | None, changed: set[str]) -> tuple[Evidence, list[Row]]:
    """Where b does not run, the two part at the first module whose tensors differ."""
    if b is None:
        parted = next((name for name in a.outputs if _owns(name, changed)), next(iter(a.outputs)))
        nothing = Evidence(logits_gap=None, kl=None, block_gaps=[], top_a=a.top, top_b=[])
        return {**NO_DIVERGENCE, "first_divergence": parted, **nothing}, []
    gaps = {name: output_gap(ours, b.outputs.get(name)) for name, ours in a.outputs.items()}
    log_a, log_b = (side.outputs[LOGITS].double().log_softmax(0) for side in (a, b))
    terms = (log_a.exp() * (log_a - log_b)).where(log_a != -torch.inf, 0) if log_a.shape == log_b.shape else None
    blocks: list[Row] = [
        {"block": index, "gap": gaps[name], "median": output_gap(a.outputs[name], b.outputs.get(name), torch.median)}
        for name, index in a.blocks.items()
        if name in gaps
    ]
    kl = None if terms is None else float(terms.sum().clamp(min=0))
    numbers = Evidence(logits_gap=gaps[LOGITS], kl=kl, top_a=a.top, top_b=b.top, block_gaps=blocks)
    return numbers, [{"module": name, "gap": gap} for name, gap in gaps.items()]


def _owns(module: str, tensors: set[str]) -> bool:
    return module.endswith(tuple({name.rpartition(".")[0] for name in tensors} - {""}))
