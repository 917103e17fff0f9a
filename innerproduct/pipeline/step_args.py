"""Run a step on a model, with what it can ask for besides its inputs: the loaded model, and its architecture."""

import sys
from typing import Any

from innerproduct.config.fields import Inputs
from innerproduct.config.steps import Step
from innerproduct.pipeline.jobs import Machine
from innerproduct.pipeline.tasks import run_step
from innerproduct.results.outcome import Outcome
from innerproduct.sources.source import MEASURED, Source


def measure_model(step: Step, inputs: Inputs, source: Source, on: Machine) -> Outcome:
    offered = ["model", "architecture"] if source.status == MEASURED else ["architecture"]
    wanted = [name for name in offered if name in step.parameters]
    return run_step(step.name, inputs | supply(source, wanted, on.device, on.threads, on.memory))


def measure_foundation(step: str, inputs: Inputs, on: Machine) -> Outcome:
    if "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(on.threads)
    return run_step(step, inputs)


def measure_matrices(source: Source, earlier: dict[str, Source], on: Machine, key: str) -> Outcome:
    from innerproduct.pipeline.drift import measure_drift

    set_up_torch(on.threads)
    return measure_drift(source, earlier, key)


def load_model(source: Source, on: Machine) -> None:
    """The worker then holds it for all of the model's steps."""
    supply(source, ["model"], on.device, on.threads, on.memory)


def supply(source: Source, wanted: list[str], device: str, threads: int, memory: int | None = None) -> dict[str, Any]:
    from innerproduct.probe.architecture import held_architecture
    from innerproduct.probe.loading import held_model

    set_up_torch(threads)
    makers = {"model": lambda: held_model(source, device, memory), "architecture": lambda: held_architecture(source)}
    return {name: makers[name]() for name in wanted}


def set_up_torch(threads: int) -> None:
    import torch

    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
