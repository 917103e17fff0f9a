"""The real transformers model, built on the meta device: every shape, and no numbers."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import torch

from innerproduct.base.errors import describe
from innerproduct.formats.skeleton import build_skeleton, code_options, read_config
from innerproduct.probe.flops import Costs, Untraceable
from innerproduct.probe.operations import WEIGHT, Trace
from innerproduct.probe.parameters import Parameter, parameters_by_role
from innerproduct.probe.structure import Anatomy
from innerproduct.probe.trace import Tracer
from innerproduct.sources.fit import context_length
from innerproduct.sources.source import Source

# The length of the one trace that runs every block.
PROBE_TOKENS = 4


_held: dict[tuple[str, str], "Architecture"] = {}


def held_architecture(source: Source) -> "Architecture":
    key = (source.architecture, source.identity if source.trust_remote_code else "")
    if key not in _held:
        _held.clear()
        _held[key] = Architecture.of(source)
    return _held[key]


class Architecture:
    traced_tokens = PROBE_TOKENS

    def __init__(self, config: Any, trust_remote_code: bool = False, **options: Any) -> None:
        self.context = context_length(config.to_dict())
        options |= {"dtype": torch.bfloat16, "attn_implementation": "eager", "trust_remote_code": trust_remote_code}
        # The first way of running experts has shapes that do not depend on the router's choice.
        self.module = build_skeleton(config, ("batched_mm", "eager"), **options)

    @classmethod
    def of(cls, source: Source) -> "Architecture":
        return cls(read_config(source), **code_options(source))

    @cached_property
    def costs(self) -> Costs:
        """Shapes and FLOPs, operation by operation: `costs.case(batch, tokens)`."""
        return Costs(self)

    def parameters(self, module: Any = None) -> list[Parameter]:
        """Each with its role. A loaded `module` decides whether the output layer is tied."""
        return parameters_by_role(self.anatomy, module or self.module, self.traced_tokens)

    @cached_property
    def anatomy(self) -> Anatomy:
        try:
            return Anatomy(self.module, self._run(1, PROBE_TOKENS))
        except Exception as error:
            raise Untraceable(f"this architecture cannot be traced without weights ({describe(error)})") from error

    def check_cost_is_per_token(self) -> None:
        """A model that adds tokens of its own has no one figure for the work of a token."""
        short, long = (
            sum(operation.token_multiply_adds for operation in self.trace(1, tokens, math.inf).of_kind(WEIGHT))
            for tokens in (PROBE_TOKENS, 2 * PROBE_TOKENS)
        )
        if long != 2 * short:
            raise Untraceable("this architecture's weight products do not grow in step with the number of tokens")

    def trace(self, batch: int, tokens: int, spare_steps: float) -> Trace:
        """Runs one block of each kind. Gives up after `spare_steps` more operators than a short text takes."""
        most_steps = self._short_steps + spare_steps
        with self._one_block_of_each_kind():
            return self._run(batch, tokens, most_steps)

    @cached_property
    def _short_steps(self) -> int:
        self._can_skip = True
        try:
            with self._one_block_of_each_kind():
                return self._run(1, PROBE_TOKENS).steps
        except Exception:  # some blocks leave something behind that later ones need
            self._can_skip = False
            return self.anatomy.trace.steps

    def _run(self, batch: int, tokens: int, most_steps: float = math.inf) -> Trace:
        ids = torch.zeros(batch, tokens, dtype=torch.long, device="meta")
        mask = torch.ones_like(ids)
        with Tracer(self.module, most_steps=most_steps).watching(ids) as trace:
            self.module(input_ids=ids, attention_mask=mask, use_cache=False)
        return trace

    @contextmanager
    def _one_block_of_each_kind(self) -> Iterator[None]:
        """The other blocks answer with what the first of their kind gave."""
        blocks, outputs, hooks, skipped = self.anatomy.blocks, {}, [], []
        for first, *others in (kind.blocks for kind in self.anatomy.block_kinds if self._can_skip):
            hooks.append(blocks[first].register_forward_hook(lambda _, __, y, first=first: outputs.update({first: y})))
            for block in (blocks[index] for index in others if blocks[index] is not blocks[first]):
                block.forward = lambda *_, first=first, **__: outputs[first]
                skipped.append(block)
        try:
            yield
        finally:
            for hook in hooks:
                hook.remove()
            for block in skipped:
                vars(block).pop("forward", None)
