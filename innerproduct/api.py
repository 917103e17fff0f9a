"""`load` and `measure`: a model and the steps, outside a run."""

import os
from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING, Any

from innerproduct.base.errors import UserError, suggest
from innerproduct.config.entries import read_choice
from innerproduct.config.fields import Inputs
from innerproduct.config.schema import check, load_schema
from innerproduct.config.settings import DEVICES, load_config
from innerproduct.config.steps import find_steps, import_step
from innerproduct.results.outcome import plain
from innerproduct.results.stored import StepResult
from innerproduct.sources.typed import model_entry, resolve_typed

if TYPE_CHECKING:
    import pandas as pd

    from innerproduct.model import Model

SHOWN_ROWS = 12


def load(
    checkpoint: str | os.PathLike[str],
    *,
    dtype: Any = "float32",
    device: str = "cpu",
    memory_gb: float | None = None,
    trust_remote_code: bool = False,
) -> "Model":
    """A folder, a GGUF file, or a repo with an optional @revision. What exceeds `memory_gb` is read block by block."""
    if not isinstance(checkpoint, str | os.PathLike):
        raise UserError(f"load takes a repo's name or a path, and not a {type(checkpoint).__name__}. Save it first.")
    device = read_choice("device", str(device), dict(zip(DEVICES, DEVICES, strict=True)))
    if memory_gb is not None:
        check({"memory_gb": memory_gb}, load_schema("config"), "load")
    memory = None if memory_gb is None else round(memory_gb * 1e9)
    entry = model_entry("model", checkpoint, str(dtype).removeprefix("torch."))
    [source] = resolve_typed({**entry, "trust_remote_code": trust_remote_code}, memory=memory)
    # These are slow to import, so only once the checkpoint is known to be there.
    from innerproduct.probe import loading
    from innerproduct.probe.device import best_device

    model = loading.load(source, best_device() if device == "auto" else device, memory)
    model.name = os.fspath(checkpoint)
    return model


@dataclass(frozen=True)
class Measured:
    """A step's result. `numbers` is as numbers.json would hold it."""

    step: str
    inputs: Inputs
    numbers: StepResult
    tables: dict[str, "pd.DataFrame"]

    def figures(self) -> dict[str, str]:
        """The step's plots, as SVG."""
        from innerproduct.report.figures import draw

        files = draw(self.step, "plot", self.numbers).files if "plot" in find_steps()[self.step].plots else {}
        return {name.removesuffix(".svg"): svg.decode() for name, svg in files.items() if name.endswith(".svg")}

    def __repr__(self) -> str:
        tables = (f"{name}:\n{table.to_string(max_rows=SHOWN_ROWS)}" for name, table in self.tables.items())
        return "\n\n".join([f"{self.step}: {self._single_values()}", *tables])

    def _repr_html_(self) -> str:
        tables = (f"<h4>{escape(name)}</h4>{table.to_html(max_rows=SHOWN_ROWS)}" for name, table in self.tables.items())
        figures = (f'<div style="background: white">{svg}</div>' for svg in self.figures().values())
        return "".join([f"<p><b>{escape(self.step)}</b>: {escape(self._single_values())}</p>", *figures, *tables])

    def _single_values(self) -> str:
        single = {name: value for name, value in self.numbers.items() if not isinstance(value, list | dict)}
        return ", ".join(
            f"{name}={value:.4g}" if type(value) is float else f"{name}={value!r}" for name, value in single.items()
        )


def measure(step: str, model: "Model | None" = None, /, **inputs: Any) -> Measured:
    """Run a step, shipped or in the working folder's steps/. Inputs that are not given are the config's."""
    import pandas as pd
    import torch

    from innerproduct.model import Architecture, Model

    steps = find_steps()
    if step not in steps:
        raise UserError(f"there is no step {step!r}. {suggest(step, steps)}")
    chosen, model = steps[step], inputs.pop("model", model)
    for name in inputs.keys() - chosen.inputs:
        raise UserError(f"the step {step} reads no input {name!r}. {suggest(name, chosen.inputs)}")
    if not chosen.own:
        shipped = load_schema("inputs")
        check(plain({name: value for name, value in inputs.items() if value is not None}), shipped, "measure")
    given = {name: value for name, value in (load_config().inputs_of(chosen) | inputs).items() if value is not None}
    for name in set(chosen.inputs) - given.keys() - chosen.optional:
        raise UserError(f"the step {step} reads {name}, which has no default. Give it, as in {name}=...")
    supplied: dict[str, Any] = {}
    if not chosen.is_foundation:
        if not isinstance(model, Model):
            raise UserError(f"the step {step} needs a model from innerproduct.load, and was given {model!r:.60}.")
        model.forget()
        supplied = {"model": model} if "model" in chosen.parameters else {}
        supplied |= {"architecture": Architecture.of(model.source)} if "architecture" in chosen.parameters else {}
    with torch.no_grad():
        result = import_step(step).measure(**given, **supplied)
    tables = {name: pd.DataFrame(plain(rows)) for name, rows in result.tables.items()}
    return Measured(step, given, plain(result.numbers), tables)
