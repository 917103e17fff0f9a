"""Run a model with other weights or settings than its files hold. One model is in memory at a time."""

import gc
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from innerproduct.base.errors import UserError
from innerproduct.diff.effect import Divergence, Reading, Windows, divergence, read
from innerproduct.formats.parameter_names import Parameters, as_parameters
from innerproduct.formats.protocol import Weights
from innerproduct.probe.loading import load
from innerproduct.probe.model import Model
from innerproduct.probe.offload import give_back_memory
from innerproduct.sources.source import Source

T = TypeVar("T")
# Sweeping up takes a tenth of a second, which is not worth it for a smaller model.
WORTH_SWEEPING = 10**7
# What comes of weights and settings that do not fit together.
UNFIT = (UserError, RuntimeError, ValueError, IndexError, TypeError)


@dataclass(frozen=True)
class Request:
    prompt: str
    text: str | None = None  # in place of the built-in one
    costs: bool = False  # also rank where quantisation costs most
    device: str = "cpu"
    memory: int | None = None  # in bytes; by default, what is free
    held: int = 0  # how much of that the reference's output layer takes, once it is kept


def run(request: Request, source: Source, weights: Weights, use: Callable[[Model], T]) -> T:
    parameters = weights if isinstance(weights, Parameters) else as_parameters(weights, source)
    try:
        return use(load(source, request.device, request.memory, parameters, request.held))
    finally:
        if sum(stored.size for stored in weights.tensors.values()) > WORTH_SWEEPING:
            gc.collect()
            give_back_memory()


@dataclass(frozen=True)
class Trials:
    request: Request
    windows: Windows
    reference: Reading

    def reading(self, source: Source, weights: Weights, count: int | None = None) -> Reading:
        """On the first `count` windows."""
        return run(self.request, source, weights, lambda model: read(model, self.windows[:count]))

    def against_reference(self, reading: Reading, count: int | None = None) -> Divergence:
        return divergence(self.reference, reading, self.windows[:count])


def with_settings(source: Source, settings: dict[str, Any]) -> Source:
    return replace(source, settings=settings)
