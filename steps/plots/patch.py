from typing import Any

from matplotlib.figure import Figure

from innerproduct.plotting import BLUE, GREY, framed, label_points

from ._maps import RESTORED, patching_maps


def plot(result: dict[str, Any]) -> dict[str, Figure]:
    return patching_maps(result) | ({"share": share_against_effect(result)} if result["largest"] else {})


def share_against_effect(result: dict[str, Any]) -> Figure:
    figure, axes = framed(2.4, left=0.75)
    shares = [share for block in result["shares"] for share in block]
    restored = [value for block in result["blocks"] for value in block["heads"]]
    axes.axhline(0, color=GREY, linewidth=0.5)
    axes.axvline(0, color=GREY, linewidth=0.5)
    axes.plot(shares, restored, "o", color=BLUE, markersize=3)
    axes.set(xlabel="share of the lead", ylabel=RESTORED)
    axes.locator_params(nbins=5)
    axes.margins(0.12)
    named = {f"{head['block']}.{head['head']}": head for head in result["largest"][:3] + result["largest_shares"][:3]}
    label_points(axes, [(head["share"], head["restored"], name, {}) for name, head in named.items()])
    return figure
