from typing import Any

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from innerproduct.plotting import BLUE, canvas, label, log_ticks

LETTERS = {"transposed": "T", "permuted": "P", "scaled": "S", "reshaped": "R", "missing": "M", "added": "A"}


def plot(result: dict[str, Any]) -> dict[str, Figure]:
    tensors = [tensor for tensor in result["tensors"] if tensor["block"] is not None]
    figures = {"tensors": heat_map(tensors)} if any(tensor["change"] != "identical" for tensor in tensors) else {}
    if any(row["gap"] for row in result.get("block_gaps", [])):
        figures["growth"] = growth(result["block_gaps"])
    return figures


def heat_map(tensors: list[dict[str, Any]]) -> Figure:
    parts = list(dict.fromkeys(tensor["part"] for tensor in tensors))
    sizes = np.zeros((len(parts), max(tensor["block"] for tensor in tensors) + 1))
    figure, axes = canvas(6.6, max(1.9, 0.9 + 0.19 * len(parts)))
    for tensor in tensors:
        row, block = parts.index(tensor["part"]), tensor["block"]
        sizes[row, block] = max(sizes[row, block], tensor["relative"] or 0)
        if letter := LETTERS.get(tensor["change"], "!" if tensor["relative"] is None else ""):
            backing = {"boxstyle": "square,pad=0.1", "facecolor": "white", "linewidth": 0}
            axes.text(block, row, letter, ha="center", va="center", size=7, bbox=backing)
    smallest, largest = sizes[sizes > 0].min(initial=1), sizes.max() or 1
    scale = LogNorm(10 ** np.floor(np.log10(min(smallest, largest / 10))), 10 ** np.ceil(np.log10(largest)))
    blocks, rows = np.arange(sizes.shape[1] + 1) - 0.5, np.arange(len(parts) + 1) - 0.5
    cells = axes.pcolormesh(blocks, rows, np.ma.masked_equal(sizes, 0), norm=scale, cmap="viridis_r")
    log_ticks(figure.colorbar(cells, label="relative change", pad=0.02).ax.yaxis)
    axes.set_yticks(range(len(parts)), [label(part, 34) for part in parts], size=8)
    axes.set(xlabel="block", ylim=(len(parts) - 0.5, -0.5))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return figure


def growth(gaps: list[dict[str, Any]]) -> Figure:
    figure, axes = canvas(6.6, 2.2)
    sizes = np.array([row["gap"] for row in gaps], dtype=float)
    axes.plot([row["block"] for row in gaps], 100 * sizes, "o-", color=BLUE, markersize=3, clip_on=False)
    axes.set(xlabel="block", ylabel="gap in its output (%)", ylim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return figure
