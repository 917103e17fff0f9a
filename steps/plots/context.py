from typing import Any

import numpy as np
from matplotlib.figure import Figure

from innerproduct.plotting import INK

ANNOTATED = 7


def plot(result: dict[str, Any]) -> dict[str, Figure]:
    figure = Figure(figsize=(4.4, 2.6), layout="constrained")
    panels = figure.subplots(1, 2)
    count = len(result["sentences"])
    ticks = np.arange(0, count, 1 + count // 12)
    for axes, key, title in zip(panels, ("closeness", "centred"), ("cosine", "cosine, mean removed"), strict=True):
        cosines = np.array(result[key], dtype=float)
        cells = axes.pcolormesh(cosines, cmap="RdBu", vmin=-1, vmax=1, rasterized=count > 20)
        axes.set(title=title, xlabel="sentence", aspect="equal", ylim=(count, 0))
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_ticks(ticks + 0.5, [str(tick + 1) for tick in ticks])
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
        for (row, column), cosine in np.ndenumerate(cosines if count <= ANNOTATED else []):
            colour = "white" if abs(cosine) > 0.6 else INK
            text = f"{cosine:.2f}".replace("-", "−")
            axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", color=colour, size=min(8, 34 / count))
    if count > ANNOTATED:
        figure.colorbar(cells, ax=panels, shrink=0.7)
    return {"heatmap": figure}
