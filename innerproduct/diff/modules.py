"""The evidence tensor by tensor and module by module: how each differs, and where the outputs first part ways."""

from collections import Counter
from dataclasses import replace
from typing import Any

import torch

from innerproduct.diff.changes import Change, classify
from innerproduct.diff.divergence import Record, earliest, follow_outputs
from innerproduct.diff.isolating import config_effect
from innerproduct.diff.names import block_number, natural_order, part_of
from innerproduct.diff.pairing import OLD_BUFFER
from innerproduct.diff.recording import tokenizer_facts
from innerproduct.diff.running import Runs
from innerproduct.diff.settings import differences, settings_of
from innerproduct.diff.survey import Survey
from innerproduct.probe.tolerance import coarsest
from innerproduct.results.comparison import IDENTICAL, ROUNDING

HARMLESS = ("identical", "cast")


def in_detail(survey: Survey, runs: Runs) -> dict[str, Any]:
    first, second, tokenizers, request = runs.first, runs.second, runs.tokenizers, runs.trials.request
    pairing, changes = survey.pairing, _changes(survey)
    # A tied output layer may be stored or left out, and it is the same model.
    one_sided = [name for name, change in changes.items() if change.change in ("missing", "added")]
    copies = [name for name in one_sided if second and name == first["tied_head"] == second["tied_head"]]
    real = {name for name, change in changes.items() if change.change not in HARMLESS and name not in copies}
    config = differences(*(settings_of(side.skeleton.config) for side in pairing.parameters))
    if second is None:
        outputs, untested = _not_run(first, real), True
    else:
        roundings = [change.rounded_to for change in changes.values() if change.rounded_to and change.relative]
        if first["dtype"] != second["dtype"] or (roundings and first["dtype"] != "float32"):
            roundings += [getattr(torch, record["dtype"]) for record in (first, second)]
        outputs = follow_outputs(first, second, coarsest(*roundings) if roundings else None, real)
        effect = config_effect(pairing, tokenizers[0], request) if config and roundings else outputs
        config_matters = bool(config) and (effect is None or effect["first_divergence"] is not None)
        candidates = [
            *([outputs] if real or outputs["one_not_finite"] else []),  # or else only rounding or the config is left
            *([effect or outputs] if config_matters else []),
        ]
        outputs, untested = outputs | earliest(candidates, first["order"]), effect is None
    facts = [tokenizer_facts(tokenizer, request.prompt) for tokenizer in tokenizers]
    return {
        "numbers_only": None,
        "counts": dict(Counter(change.change for change in changes.values()).most_common()),
        "copies": copies,
        "dtypes": [first["dtype"], second["dtype"] if second else first["dtype"]],
        **outputs,
        "config": config,
        "config_untested": untested,
        "tokenizer": differences(*facts),
        "same_ids": facts[0]["ids of the prompt"] == facts[1]["ids of the prompt"],
        "tensors": [_row(name, change) for name, change in changes.items()],
    }


def _changes(survey: Survey) -> dict[str, Change]:
    """Of every tensor in the files, used or not."""
    (a, b), changes = survey.pairing.stored, {}
    for name in sorted({*a.tensors, *b.tensors}, key=natural_order):
        if name in a.tensors and name in b.tensors:
            changes[name] = change = survey.changes.get(name) or classify(a.read(name), b.read(name))
            held = survey.matches.get(survey.holds.get(name, ""))
            if change.change == "changed" and held and held.level in (IDENTICAL, ROUNDING) and not held.guesses:
                changes[name] = replace(change, detail=f"it holds the reference's {held.name}")
        elif not OLD_BUFFER.search(name):
            changes[name] = Change("missing" if name in a.tensors else "added")
    return changes


def _not_run(first: Record, real: set[str]) -> dict[str, Any]:
    """The outputs cannot be set side by side from the first module on whose tensors differ."""
    owners = {name.rpartition(".")[0] for name in real} - {""}
    parted = next((name for name in first["order"] if name.endswith(tuple(owners))), first["order"][0])
    nothing = dict.fromkeys(["first_gap", "logits_gap", "kl"])
    empty: dict[str, Any] = {"top_b": [], "block_gaps": [], "modules": []}
    return {"first_divergence": parted, "one_not_finite": False, "top_a": first["top"], **nothing, **empty}


def _row(name: str, change: Change) -> dict[str, Any]:
    place = {"block": block_number(name), "part": part_of(name)}
    return {"name": name, "change": change.change, "relative": change.relative, "detail": change.detail, **place}
