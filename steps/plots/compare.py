from typing import Any

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from innerproduct.plotting import BLUE, GREY, WIDTH, canvas, framed, label, label_points, log_ticks, series

NO_KL = 1e-6
LETTERS = {"transposed": "T", "permuted": "P", "scaled": "S", "reshaped": "R", "missing": "M", "added": "A"}


def plot(result: dict[str, Any]) -> dict[str, Figure]:
    tensors = [tensor for tensor in result["tensors"] if tensor["block"] is not None]
    figures = {"tensors": heat_map(tensors)} if any(tensor["change"] != "identical" for tensor in tensors) else {}
    if any(row["gap"] for row in result.get("block_gaps", [])):
        figures["growth"] = growth(result["block_gaps"])
    if any(row["kl"] > NO_KL for row in result.get("by_position", [])):
        figures["positions"] = positions(result["by_position"])
    return figures


def plot_pairs(results: dict[tuple[str, str], dict[str, Any]]) -> dict[str, Figure]:
    """KL against size, where a model has several quantisations."""
    by_reference: dict[str, list[tuple[float, float, float, str]]] = {}
    for (a, b), pair in results.items():
        if pair["verdict"] == "quantised" and pair["effect"]["kl_mean"]:
            point = pair["bits_per_weight"][1], pair["effect"]["kl_mean"], pair["effect"]["kl_error"], b
            by_reference.setdefault(a, []).append(point)
    by_reference = {name: points for name, points in by_reference.items() if len(points) > 1}
    if not by_reference:
        return {}
    figure, axes = framed(2.9, 0.75)
    for index, (name, points) in enumerate(by_reference.items()):
        bits, kls, errors, _ = zip(*points, strict=True)
        look: dict[str, Any] = series(index) | {"linestyle": "none"}
        axes.errorbar(bits, kls, errors, label=label(name), **look)
    every = [point for points in by_reference.values() for point in points]
    least, most = (end(kl for _, kl, _, _ in every) for end in (min, max))
    axes.set(xlabel="bits per weight", ylabel="mean KL (nats)", yscale="log")
    axes.set(xlim=(0, 1.3 * max(every)[0]), ylim=(10 ** np.floor(np.log10(least / 1.5)), 10 ** np.ceil(np.log10(most))))
    log_ticks(axes.yaxis)
    label_points(axes, [(bits, kl, label(name, 20), {}) for bits, kl, _, name in every])
    if len(by_reference) > 1:
        axes.legend(title="against", loc="lower left")
    return {"bits": figure}


def positions(bins: list[dict[str, Any]]) -> Figure:
    figure, axes = canvas(height=2.2)
    middles = [(row["first"] + row["last"]) / 2 for row in bins]
    axes.plot(middles, [row["kl"] for row in bins], "o-", color=BLUE, markersize=3, clip_on=False)
    axes.set(xlabel="tokens read", ylabel="mean KL (nats)", xlim=(0, None), ylim=(0, None))
    return figure


def heat_map(tensors: list[dict[str, Any]]) -> Figure:
    parts = list(dict.fromkeys(tensor["part"] for tensor in tensors))
    sizes = np.zeros((len(parts), max(tensor["block"] for tensor in tensors) + 1))
    figure, axes = canvas(WIDTH, max(2.2, 1.3 + 0.19 * len(parts)))
    for tensor in tensors:
        row, block = parts.index(tensor["part"]), tensor["block"]
        sizes[row, block] = max(sizes[row, block], tensor["relative"] or 0)
        if letter := LETTERS.get(tensor["change"], "!" if tensor["relative"] is None else ""):
            backing = {"boxstyle": "square,pad=0.1", "facecolor": "white", "linewidth": 0}
            axes.text(block, row, letter, ha="center", va="center", size=9, bbox=backing)
    smallest, largest = sizes[sizes > 0].min(initial=1), sizes.max() or 1
    scale = LogNorm(10 ** np.floor(np.log10(min(smallest, largest / 10))), 10 ** np.ceil(np.log10(largest)))
    blocks, rows = np.arange(sizes.shape[1] + 1) - 0.5, np.arange(len(parts) + 1) - 0.5
    cells = axes.pcolormesh(blocks, rows, np.ma.masked_equal(sizes, 0), norm=scale, cmap="viridis_r")
    log_ticks(figure.colorbar(cells, label="relative change", location="top", pad=0.02).ax.xaxis)
    axes.set_yticks(range(len(parts)), [label(part, 26) for part in parts])
    axes.set(xlabel="block", ylim=(len(parts) - 0.5, -0.5))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return figure


def growth(gaps: list[dict[str, Any]]) -> Figure:
    figure, axes = canvas(height=2.2)
    for key, name, colour, line in (("median", "median", BLUE, "o-"), ("gap", "mean", GREY, "o--")):
        sizes = np.array([row[key] for row in gaps], dtype=float)
        axes.plot([row["block"] for row in gaps], 100 * sizes, line, color=colour, markersize=3, label=name)
    axes.legend()
    axes.set(xlabel="block", ylabel="gap in its output (%)", ylim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return figure
