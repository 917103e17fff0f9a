from typing import Any

from matplotlib.figure import Figure

from innerproduct.plotting import BLUE, GREY, ORANGE, framed

SHOWN = 12


def plot(result: dict[str, Any]) -> dict[str, Figure]:
    rows = result["heads"][:SHOWN]
    figure, axes = framed(0.9 + 0.3 * len(rows), left=0.7, top=0.35)
    places = range(len(rows))
    axes.barh([at - 0.2 for at in places], [row["share"] for row in rows], 0.4, color=BLUE, label="its share")
    falls = [-row["lead_change"] for row in rows]
    axes.barh([at + 0.2 for at in places], falls, 0.4, color=ORANGE, hatch="//", label="fall without it")
    axes.axvline(0, color=GREY, linewidth=0.5)
    axes.set_yticks(places, [row["head"] for row in rows])
    axes.set(xlabel="lead", ylabel="head", ylim=(len(rows) - 0.5, -0.5))
    axes.locator_params("x", nbins=5)
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, borderaxespad=0)
    return {"heads": figure}
