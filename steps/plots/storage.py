from typing import Any

import numpy as np
from matplotlib.figure import Figure

from innerproduct.plotting import BLUE, GREY, INK, RED, canvas


def plot(result: dict[str, Any]) -> dict[str, Figure]:
    figures = {}
    if all(block["scale"] is not None for block in result["first_blocks"]):
        figures["rounded"] = _rounded(result["first_blocks"])
    if result["stored"] and result["stored"]["blocks"]:
        figures["scales"] = _scales(result["stored"]["blocks"], result["length"])
    return figures


def _rounded(blocks: list[dict[str, Any]]) -> Figure:
    figure, axes = canvas(height=3.1)
    weights = np.concatenate([block["weights"] for block in blocks])
    rounded = np.concatenate([np.array(block["codes"]) * block["scale"] for block in blocks])
    start = 0
    for block in blocks:
        end = start + len(block["weights"])
        axes.hlines(np.arange(-7, 8) * block["scale"], start - 0.4, end - 0.6, color=GREY, linewidth=0.4)
        if start:
            axes.axvline(start - 0.5, color=INK, linewidth=0.6, linestyle=":")
        start = end
    axes.vlines(range(start), weights, rounded, color=RED, linewidth=0.8)
    axes.plot(weights, "o", color=BLUE, markersize=3, label="weight")
    axes.plot(rounded, "_", color=RED, markersize=5, markeredgewidth=1.4, label="rounded to 4 bits")
    axes.set(xlabel="place in the row", ylabel="weight")
    figure.legend(loc="outside upper center", ncols=2)
    return figure


def _scales(blocks: dict[str, Any], length: int) -> Figure:
    figure, axes = canvas(height=2.2)
    scales = np.array(blocks["scales"], dtype=float)[blocks["members"] or np.arange(length) // blocks["length"]]
    axes.axhline(0, color=GREY, linewidth=0.6)
    axes.hlines(scales, np.arange(length), np.arange(length) + 1, color=BLUE, linewidth=2)
    axes.set(xlabel="place in the row", ylabel="stored scale", xlim=(0, length))
    return figure
