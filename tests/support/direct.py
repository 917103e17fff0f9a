"""Run steps in this process, as their jobs would."""

from innerproduct.config.entries import Entry
from innerproduct.config.schema import default_config
from innerproduct.config.steps import find_steps
from innerproduct.pipeline.step_args import supply
from innerproduct.pipeline.tasks import run_step
from innerproduct.sources.resolve import Resolver

INPUTS = default_config()["inputs"]
STEPS = find_steps()


def source_of(folder=None, **entry):
    [source] = Resolver(INPUTS).resolve([Entry("m", path=folder and str(folder), **entry)])
    return source


def model_of(source):
    return supply(source, ["model"], "cpu", 1)["model"]


def measure(step, source=None, **inputs):
    wanted = [name for name in ("model", "architecture") if name in STEPS[step].parameters]
    supplied = supply(source, [name for name in wanted if name != "model" or source.folder], "cpu", 1) if wanted else {}
    given = {name: value for name, value in (INPUTS | inputs).items() if name in STEPS[step].inputs}
    return run_step(step, given | supplied).stored()
