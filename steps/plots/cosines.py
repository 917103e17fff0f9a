from typing import Any

import numpy as np
from matplotlib.figure import Figure

from innerproduct.plotting import BLUE, ORANGE


def plot(result: dict[str, Any]) -> dict[str, Figure]:
    figure = Figure(figsize=(6.6, 2.1), layout="constrained")
    panels = figure.subplots(1, len(result["cases"]))
    for axes, case in zip(panels, result["cases"], strict=True):
        axes.axvspan(-case["expected"], case["expected"], color=ORANGE, alpha=0.45, linewidth=0)
        axes.stairs(*np.histogram(case["cosines"], bins=41, range=(-1, 1)), fill=True, color=BLUE)
        axes.set(title=f"d = {case['d']:,}", xlabel="cosine", xticks=(-1, 0, 1))
    panels[0].set_ylabel("pairs")
    return {"histograms": figure}
