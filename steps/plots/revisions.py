from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from innerproduct.numbers import NoResult, look_up
from innerproduct.plotting import BLUE, canvas, label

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
    figures = {f"series-{place}": across(models) for place, models in enumerate(series.values(), start=1)}
    for place, models in enumerate(series.values(), start=1):
        if any("blocks" in model.get("split", {}) for model in models):
            figures[f"split-{place}"] = shares(models)
    return figures


def across(models: list[dict[str, Any]]) -> Figure:
    figure = Figure(figsize=(4.4, 5.6), layout="constrained")
    ticks = range(0, len(models), 1 + len(models) // 7)
    for axes, (title, path) in zip(figure.subplots(3, 2, sharex=True).flat, KEY_NUMBERS.items(), strict=True):
        axes.plot(np.array([value(model, path) for model in models], dtype=float), "o-", color=BLUE, markersize=4)
        axes.set_title(fill(title, 22))
        names = [label(models[tick]["source"]["revision"], 14) for tick in ticks]
        axes.set_xticks(ticks, names, rotation=45, ha="right", rotation_mode="anchor")
    return figure


def shares(models: list[dict[str, Any]]) -> Figure:
    """Each block's share of the lead, with a row for each revision."""
    splits = [model["split"].get("blocks", []) for model in models]
    totals = np.full((len(models), 1 + max(one["block"] for blocks in splits for one in blocks)), np.nan)
    for row, blocks in enumerate(splits):
        totals[row, [one["block"] for one in blocks]] = [one["total"] for one in blocks]
    most = np.nanmax(np.abs(totals)) or 1
    figure, axes = canvas(height=1.5 + 0.22 * min(len(models), 14))
    cells = axes.imshow(totals, cmap="RdBu", vmin=-most, vmax=most, aspect="auto", interpolation="none")
    figure.colorbar(cells, label="share of the lead", location="top", aspect=30)
    ticks = range(0, len(models), 1 + len(models) // 14)
    axes.set_yticks(ticks, [label(models[tick]["source"]["revision"], 16) for tick in ticks])
    axes.set(xlabel="block")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return figure


def value(model: dict[str, Any], path: str) -> float | None:
    try:
        return look_up(model, path)
    except NoResult:
        return None
