"""python -m benchmarks.split"""

import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch

from benchmarks.__main__ import BARE_LOAD
from benchmarks.inside import smollm2, timed
from benchmarks.timing import cost_of, heading, row, target
from innerproduct.base.files import to_json
from innerproduct.config.settings import load_config
from innerproduct.config.steps import find_steps
from innerproduct.pipeline.tasks import run_step
from innerproduct.probe.loading import load
from innerproduct.probe.model import Model
from innerproduct.report.figures import draw

SPLITTING = ("attention", "cases", "lens", "split", "whole_word")
SETTINGS, STEPS = load_config(), find_steps()


def run(model: Model, step: str, **changes: Any) -> dict[str, Any]:
    return run_step(step, {"model": model, **SETTINGS.inputs_of(STEPS[step]), **changes}).numbers


def splitting_steps(loaded: Model) -> float:
    """On a model that remembers only the traced pass, which the other steps make in any case."""
    model = Model(loaded.module, loaded.tokenizer)
    run(model, "rank")

    def work() -> None:
        for step in SPLITTING:
            numbers = run(model, step)
            if "plot" in STEPS[step].plots:
                draw(step, "plot", numbers)

    return timed(work)[1]


def main(work: Path) -> None:
    torch.set_num_threads(min(SETTINGS.threads, torch.get_num_threads()))
    model = load(smollm2())
    rounds = [
        (
            cost_of(sys.executable, "-c", BARE_LOAD, folder=work).seconds,
            splitting_steps(model),
        )
        for _ in range(3)
    ]
    bare, added = map(statistics.median, zip(*rounds, strict=True))
    heading(f"Splitting a score (L = {bare:.1f} s)", "Case", "Measured", "At most", "Met", "Detail")
    target("The five steps and their plots", added / bare, 0.3, "L", f"{added:.2f} s")

    heading("Stored for SmolLM2-135M, as compact JSON", "Prompt", "split", "lens", "attention")
    for tokens in (5, 4096):
        results = [run(model, step, prompt=" the" * tokens) for step in ("split", "lens", "attention")]
        row(f"{tokens:,} tokens", *(f"{len(to_json(numbers)) / 1e3:,.0f} kB" for numbers in results))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
