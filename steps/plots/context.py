from typing import Any

import numpy as np
from matplotlib.figure import Figure

from innerproduct.plotting import INK, WIDTH

ANNOTATED = 4


def plot(result: dict[str, Any]) -> dict[str, Figure]:
    figure, count = Figure(figsize=(WIDTH, 2.5)), len(result["sentences"])
    margins = {"left": 0.06, "right": 0.99, "bottom": 0.16, "top": 0.9, "wspace": 0.16}
    panels = figure.subplots(1, 2, gridspec_kw=margins)
    ticks = np.arange(0, count, 1 + count // 9)
    for axes, key, title in zip(panels, ("closeness", "centred"), ("cosine", "cosine, mean removed"), strict=True):
        cosines = np.array(result[key], dtype=float)
        cells = axes.pcolormesh(cosines, cmap="RdBu", vmin=-1, vmax=1, rasterized=count > 20)
        axes.set_title(title, y=1)
        axes.set(xlabel="sentence", aspect="equal", ylim=(count, 0))
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_ticks(ticks + 0.5, [str(tick + 1) for tick in ticks])
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
        for (row, column), cosine in np.ndenumerate(cosines if count <= ANNOTATED else []):
            colour = "white" if abs(cosine) > 0.6 else INK
            # Two places would show vectors that are nearly alike as the same.
            text = f"{cosine:.3f}"[1:] if 0.95 < cosine < 0.9995 else f"{cosine:z.2f}".replace("-", "−")
            axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", color=colour)
    if count > ANNOTATED:
        figure.colorbar(cells, ax=panels, shrink=0.7, ticks=(-1, 0, 1))
    return {"heatmap": figure}
