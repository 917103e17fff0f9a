from typing import Any

from matplotlib.figure import Figure

from innerproduct.plotting import BLUE, canvas, log_ticks


def plot(result: dict[str, Any]) -> dict[str, Figure]:
    figure, axes = canvas(height=2.2)
    active = [case["active"] for case in result["cases"]]
    axes.plot(active, [100 * case["recovered"] for case in result["cases"]], "o-", color=BLUE)
    axes.set(xlabel="features active at once", ylabel="read back (%)", xscale="log", xticks=active, ylim=(0, 105))
    log_ticks(axes.xaxis)
    return {"recovery": figure}
