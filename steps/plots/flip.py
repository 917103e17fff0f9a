import math
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from innerproduct.plotting import COLOURS, GREY, INK, MARKERS, framed, label

# Powers of ten, the same for every model. A flip that goes further is drawn on the edge.
LOWEST, HIGHEST = -6, 2
TICKS = {-6: "÷ 10⁶ or more", -4: "÷ 10,000", -2: "÷ 100", 0: "unchanged", 2: "× 100 or more"}


def plot(result: dict[str, Any]) -> dict[str, Figure]:
    legend_rows = min(len(result["parts"]), 7) // 2 + 1
    figure, axes = framed(2.5 + 0.2 * legend_rows, left=1.25, top=0.25 + 0.2 * legend_rows)
    flips = [flip for flip in result["flips"] if flip["log_ratio"] is not None]
    outside = max((flip["block"] or 0 for flip in flips), default=0) + 1

    def points(chosen: list[dict[str, Any]]) -> tuple[list[int], list[float]]:
        blocks = [outside if flip["block"] is None else flip["block"] for flip in chosen]
        return blocks, [min(max(flip["log_ratio"] / math.log(10), LOWEST), HIGHEST) for flip in chosen]

    axes.axhline(0, color=GREY, linewidth=0.8)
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
    axes.set(xlabel="block", ylabel="the target's probability", ylim=(LOWEST - 0.4, HIGHEST + 0.4))
    axes.set_yticks(list(TICKS), TICKS.values())
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    figure.legend(loc="upper center", ncols=2, handletextpad=0.2, columnspacing=1)
    return {"flips": figure}
