import math
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from innerproduct.plotting import COLOURS, GREY, INK, MARKERS, canvas, label, log_ticks


def plot(result: dict[str, Any]) -> dict[str, Figure]:
    figure, axes = canvas(height=3.1)
    flips = [flip for flip in result["flips"] if flip["log_ratio"] is not None]
    outside = max((flip["block"] or 0 for flip in flips), default=0) + 1

    def points(chosen: list[dict[str, Any]]) -> tuple[list[int], list[float]]:
        blocks = [outside if flip["block"] is None else flip["block"] for flip in chosen]
        return blocks, [math.exp(min(max(flip["log_ratio"], -200), 200)) for flip in chosen]

    axes.axhline(1, color=GREY, linewidth=0.8)
    for index, part in enumerate(entry["part"] for entry in result["parts"]):
        look: dict[str, Any] = {
            "color": COLOURS[index % 7],
            "marker": MARKERS[index % 8],
            "label": label(part, 24) if index < 7 else None,
        }
        axes.scatter(*points([flip for flip in flips if flip["part"] == part]), s=16, linewidths=0, **look)
    if changed := [flip for flip in flips if not flip["kept_top"]]:
        axes.scatter(
            *points(changed), s=70, facecolors="none", edgecolors=INK, linewidths=0.7, label="top token changed"
        )
    ratios = points(flips)[1] or [1]
    axes.set(xlabel="block", ylabel="target's probability,\nflipped ÷ as stored", yscale="log")
    axes.set_ylim(min(0.07, min(ratios) / 2), max(2, max(ratios) * 2))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    log_ticks(axes.yaxis)
    figure.legend(loc="outside upper center", ncols=2, handletextpad=0.2, columnspacing=1)
    return {"flips": figure}
