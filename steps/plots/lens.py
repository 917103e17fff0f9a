from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

from innerproduct.plotting import BLUE, framed


def plot(result: dict[str, Any]) -> dict[str, Figure]:
    figure, axes = framed(2.3, left=0.8)
    blocks, ranks = ([block[key] for block in result["blocks"]] for key in ("block", "rank"))
    axes.plot(blocks, ranks, "o-", color=BLUE, markersize=3, clip_on=False)
    axes.set(xlabel="after block", ylabel="target's rank", yscale="log", ylim=(result["scores"], 0.7))
    ticks = [10**power for power in range(len(str(result["scores"])))]
    axes.set_yticks(ticks, [f"{tick:,}" for tick in ticks])
    axes.yaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    return {"ranks": figure}
