from typing import Any

import numpy as np
from matplotlib.figure import Figure

from innerproduct.plotting import BLUE, ORANGE, WIDTH


def plot(result: dict[str, Any]) -> dict[str, Figure]:
    figure = Figure(figsize=(WIDTH, 3.1))
    figure.subplots_adjust(left=0.14, right=0.98, bottom=0.15, top=0.92, wspace=0.12, hspace=0.35)
    panels = figure.subplots(2, len(result["cases"]) // 2, sharex=True, sharey=True)
    for axes, case in zip(panels.flat, result["cases"], strict=True):
        axes.axvspan(-case["expected"], case["expected"], color=ORANGE, alpha=0.45, linewidth=0)
        axes.stairs(*np.histogram(case["cosines"], bins=41, range=(-1, 1)), fill=True, color=BLUE)
        axes.set_title(f"d = {case['d']:,}", y=1)
        axes.set(xlabel="cosine", ylabel="pairs", xticks=(-1, 0, 1))
        axes.label_outer()
    return {"histograms": figure}
