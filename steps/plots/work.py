from typing import Any

import numpy as np
from matplotlib.figure import Figure

from innerproduct.plotting import COLOURS, INK, framed, label

ROLES = ["embedding table", "output layer", "attention", "other token mixing", "feed-forward", "experts"]


def plot_all(results: dict[str, Any]) -> dict[str, Figure]:
    names = [label(name, 20) for name in results]
    figure, axes = framed(1.35 + 0.26 * len(names), left=0.25 + 0.08 * max(map(len, names)), top=0.9, right=0.2)
    sizes = [{entry["role"]: entry["parameters"] for entry in result["roles"]} for result in results.values()]
    shares = np.array([[100 * size.get(role, 0) / sum(size.values()) for role in ROLES] for size in sizes])
    columns = {**dict(zip(ROLES, shares.T, strict=True)), "all else": 100 - shares.sum(1)}
    left = np.zeros(len(results))
    for index, (role, share) in enumerate(columns.items()):
        if share.max() > 0.05:
            look: dict[str, Any] = {"color": COLOURS[index], "edgecolor": "white", "linewidth": 0.6}
            bars = axes.barh(range(len(results)), share, left=left, label=role, **look)
            notes = [f"{percent:.0f}" if percent >= 7 else "" for percent in share]
            axes.bar_label(bars, notes, label_type="center", color="white" if index in (0, 1, 2, 6) else INK)
        left += share
    axes.set_yticks(range(len(results)), names)
    axes.set(xlabel="share of the parameters (%)", xlim=(0, 100), ylim=(len(results) - 0.5, -0.5))
    figure.legend(loc="upper center", ncols=2, handlelength=1, columnspacing=1.2)
    return {"roles": figure}
