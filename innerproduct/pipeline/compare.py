"""Compare two checkpoints in a worker."""

from innerproduct.pipeline.jobs import Machine
from innerproduct.pipeline.step_args import set_up_torch
from innerproduct.results.outcome import Outcome
from innerproduct.sources.source import Source


def compare_pair(a: Source, b: Source, prompt: str, text: str | None, costs: bool, on: Machine) -> Outcome:
    from innerproduct.diff.comparison import Request, compare_sources

    set_up_torch(on.threads)
    return compare_sources(a, b, Request(prompt, text=text, costs=costs, device=on.device, memory=on.memory)).outcome()
