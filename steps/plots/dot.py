from typing import Any

import numpy as np
from matplotlib.figure import Figure

from innerproduct.plotting import BLUE, GREY, RED, framed


def plot(result: dict[str, Any]) -> dict[str, Figure]:
    if result["dot_product"] is None:
        return {}
    figure, axes = framed(2.3, left=0.75, top=0.25, right=0.2)
    totals = np.array([0, *result["running_sum"]], dtype=float)
    axes.axhline(0, color=GREY, linewidth=0.6)
    axes.plot(totals, color=BLUE, linewidth=1.2)
    ending = f"dot product: {totals[-1]:,.2f}".replace("-", "−")
    axes.plot(len(totals) - 1, totals[-1], "o", color=RED)
    axes.set(xlabel="products added so far", ylabel="running sum")
    axes.set_title(ending, loc="right", color=RED, y=1)
    axes.locator_params(nbins=4)
    return {"running-sum": figure}
