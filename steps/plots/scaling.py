from typing import Any

import numpy as np
from matplotlib.figure import Figure

from innerproduct.plotting import BLUE, RED, framed


def plot(result: dict[str, Any]) -> dict[str, Figure]:
    figure, axes = framed(2.2, left=0.6)
    case = result["cases"][-1]
    places = np.arange(1, len(case["raw"]) + 1)
    axes.bar(places - 0.2, 100 * np.array(case["raw"]), 0.4, color=RED, label="scores as they are")
    axes.bar(places + 0.2, 100 * np.array(case["scaled"]), 0.4, color=BLUE, label=f"scores divided by √{case['d']}")
    axes.set(xlabel="key, from the highest score to the lowest", ylabel="mean weight (%)", xticks=places[::3])
    axes.legend()
    return {"softmax": figure}
