from typing import Any

from matplotlib.figure import Figure

from innerproduct.plotting import BLUE, GREY, framed

from ._maps import by_head


def plot(result: dict[str, Any]) -> dict[str, Figure]:
    figure, axes = framed(1.8, left=0.6)
    axes.plot(range(1, len(result["losses"]) + 1), result["losses"], color=BLUE, linewidth=1)
    axes.axvline(result["length"], color=GREY, linestyle="--", linewidth=1)
    axes.set(xlabel="position", ylabel="loss in nats", ylim=(0, None))
    axes.locator_params(nbins=4)
    induction = by_head(result["blocks"], "induction", "induction score", limits=(0, 1))
    return {"losses": figure} | ({"induction": induction} if induction else {})
