from typing import Any

from matplotlib.figure import Figure

from innerproduct.plotting import BLUE, framed


def plot(result: dict[str, Any]) -> dict[str, Figure]:
    figure, axes = framed(2.2, left=0.6)
    active = [case["active"] for case in result["cases"]]
    axes.plot([100 * case["recovered"] for case in result["cases"]], "o-", color=BLUE)
    axes.set(xlabel="features active at once", ylabel="read back (%)", ylim=(0, 105))
    axes.set_xticks(range(len(active)), map(str, active))
    return {"recovery": figure}
