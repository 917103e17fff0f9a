from typing import Any

import numpy as np
from matplotlib.figure import Figure

from innerproduct.numbers import NoResult, look_up
from innerproduct.plotting import BLUE, label

KEY_NUMBERS = {
    "target's probability": "rank.target.probability",
    "target's score": "dot.score",
    "closeness of random tokens": "pairs.baseline.mean",
    "lowest closeness in context": "context.lowest",
    "nicknames nearest their own name": "nicknames.holding",
    "flips that change the top token": "flip.changed_top",
}


def plot(numbers: dict[str, Any]) -> dict[str, Figure]:
    """One figure for each entry that gave `revisions`, in the config's order."""
    series: dict[str, list[dict[str, Any]]] = {}
    for model in numbers["models"].values():
        if model["source"]["series"]:
            series.setdefault(model["source"]["series"], []).append(model)
    return {f"series-{place}": across(models) for place, models in enumerate(series.values(), start=1)}


def across(models: list[dict[str, Any]]) -> Figure:
    figure = Figure(figsize=(6.6, 5.6), layout="constrained")
    ticks = range(0, len(models), 1 + len(models) // 12)
    for axes, (title, path) in zip(figure.subplots(3, 2, sharex=True).flat, KEY_NUMBERS.items(), strict=True):
        axes.plot(np.array([value(model, path) for model in models], dtype=float), "o-", color=BLUE, markersize=4)
        axes.set_title(title)
        names = [label(models[tick]["source"]["revision"], 14) for tick in ticks]
        axes.set_xticks(ticks, names, rotation=45, ha="right", rotation_mode="anchor")
    return figure


def value(model: dict[str, Any], path: str) -> float | None:
    try:
        return look_up(model, path)
    except NoResult:
        return None
