"""Set a checkpoint against a reference: tensors, outputs, config and tokenizer."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from innerproduct.diff.changes import Change
from innerproduct.diff.divergence import Record, earliest, follow_outputs
from innerproduct.diff.isolating import config_effect
from innerproduct.diff.recording import record_outputs
from innerproduct.diff.tensors import HARMLESS, tensor_changes
from innerproduct.probe.loading import load
from innerproduct.probe.rounding import coarsest
from innerproduct.results.comparison import Comparison
from innerproduct.sources.model_config import BOOKKEEPING, read_model_config
from innerproduct.sources.source import MEASURED, Source
from innerproduct.weights.opening import open_weights
from innerproduct.weights.plain import align

# How a checkpoint is stored, which the tensors' own dtypes tell better.
STORAGE = BOOKKEEPING | {"dtype", "torch_dtype"}
IN_BLOCK = re.compile(r"(?:^|\.)(\d+)\.(.+)")


@dataclass(frozen=True)
class Request:
    prompt: str
    text: str | None = None  # in place of the built-in one
    costs: bool = False  # also rank where quantisation costs most
    device: str = "cpu"
    memory: int | None = None  # in bytes; by default, what is free


def compare_sources(a: Source, b: Source, request: Request) -> Comparison:
    prompt, device = request.prompt, request.device
    if not a.status == b.status == MEASURED:
        return _by_numbers_alone(a, b, "not both have weights here")
    if a.settings["model_type"] != b.settings["model_type"]:
        return _by_numbers_alone(a, b, "they are different architectures")
    first, second = (record_outputs(load(source, device, request.memory), source, a, prompt) for source in (a, b))
    stored = open_weights(a), open_weights(b)
    names = {theirs: own for own, theirs in align(list(stored[0].tensors), list(stored[1].tensors)).items()}
    same_shape = [
        name
        for name, one in stored[0].tensors.items()
        if name in names and one.shape == stored[1].tensors[names[name]].shape
    ]
    if "skipped" in second or 2 * len(same_shape) < len(names.keys() & stored[0].tensors.keys()):
        return _by_numbers_alone(a, b, second.get("skipped", "they are different architectures: most shapes differ"))

    changes = tensor_changes(*stored, names)
    copies = _copies_of_the_table(changes, first, second)
    real = {name for name, change in changes.items() if change.change not in HARMLESS and name not in copies}
    config = _differences(first["config"], second["config"])
    roundings = [change.rounded_to for change in changes.values() if change.rounded_to and change.relative]
    if first["dtype"] != second["dtype"] or (roundings and first["dtype"] != "float32"):
        roundings += [getattr(torch, record["dtype"]) for record in (first, second)]
    outputs = follow_outputs(first, second, coarsest(*roundings) if roundings else None, real)
    effect = config_effect(a, b, prompt, device) if config and roundings else outputs
    config_matters = bool(config) and (effect is None or effect["first_divergence"] is not None)
    candidates = [
        *([outputs] if real or outputs["one_not_finite"] else []),  # or else only rounding or the config is left
        *([effect or outputs] if config_matters else []),
    ]
    outputs |= earliest(candidates, first["order"])

    tensors = [_row(name, change) for name, change in changes.items()]
    modules = outputs.pop("modules")
    numbers = {
        "numbers_only": None,
        "counts": dict(Counter(change.change for change in changes.values()).most_common()),
        "copies": copies,
        "dtypes": [first["dtype"], second["dtype"]],
        **outputs,
        "config": config,
        "config_untested": effect is None,
        "tokenizer": _differences(first["tokenizer"], second["tokenizer"]),
        "same_ids": first["tokenizer"]["ids of the prompt"] == second["tokenizer"]["ids of the prompt"],
        "tensors": tensors,
    }
    return Comparison(numbers, {"tensors": tensors, "modules": modules})


def _by_numbers_alone(a: Source, b: Source, reason: str) -> Comparison:
    settings = [read_model_config(Path(source.config_file)) for source in (a, b)]
    alike = settings[0]["model_type"] == settings[1]["model_type"]
    config = _differences(settings[0], settings[1]) if alike else []
    return Comparison({"numbers_only": reason, "tensors": [], "first_divergence": None, "config": config})


def _copies_of_the_table(changes: dict[str, Change], a: Record, b: Record) -> list[str]:
    """A tied output layer may be stored or left out, and it is the same model."""
    one_sided = [name for name, change in changes.items() if change.change in ("missing", "added")]
    return [name for name in one_sided if name == a["tied_head"] == b["tied_head"]]


def _row(name: str, change: Change) -> dict[str, Any]:
    found = IN_BLOCK.search(name)
    part = re.sub(r"\.\d+\.", ".*.", found[2] if found else name).removesuffix(".weight")
    place = {"block": int(found[1]) if found else None, "part": part}
    return {"name": name, "change": change.change, "relative": change.relative, "detail": change.detail, **place}


def _differences(a: dict[str, Any], b: dict[str, Any]) -> list[dict[str, Any]]:
    first, second = _flat(a), _flat(b)
    return [
        {"setting": key, "a": first.get(key), "b": second.get(key)}
        for key in dict.fromkeys([*first, *second])
        if first.get(key) != second.get(key) and key.rpartition(".")[2] not in STORAGE
    ]


def _flat(settings: dict[str, Any]) -> dict[str, Any]:
    """Nested settings by their dotted names. A list stays one value."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        flat |= (
            {f"{key}.{inner}": one for inner, one in _flat(value).items()} if isinstance(value, dict) else {key: value}
        )
    return flat
