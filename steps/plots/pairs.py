from typing import Any

import numpy as np
from matplotlib.figure import Figure

from innerproduct.plotting import BLUE, ORANGE, framed, label_points, token_label

LABELLED = 12


def plot(result: dict[str, Any]) -> dict[str, Figure]:
    if result["baseline"]["std"] is None:
        return {}
    return {"spelling": spelling(result["pairs"]), "random": random_pairs(result["baseline"])}


def spelling(every: list[dict[str, Any]]) -> Figure:
    figure, axes = framed(2.6, left=0.6)
    pairs = [pair for pair in every if pair["closeness"] is not None]
    across, up = ([pair[key] for pair in pairs] for key in ("spelling", "closeness"))
    axes.scatter(across, up, s=22, color=BLUE)
    widest = max([*across, 3])
    axes.set(xlabel="spelling score (letters equal in place)", ylabel="closeness")
    axes.set(xlim=(-0.06 * widest, 1.25 * widest), ylim=(min([*up, 0]) - 0.08, 1.05))
    axes.set_xticks(range(0, widest + 1, 1 + widest // 10))
    texts = [f"{token_label(pair['a'], 12)} {token_label(pair['b'], 12)}" for pair in pairs[: LABELLED + 1]]
    if len(pairs) <= LABELLED:
        label_points(axes, [(x, y, text, {}) for x, y, text in zip(across, up, texts, strict=True)])
    return figure


def random_pairs(baseline: dict[str, Any]) -> Figure:
    figure, axes = framed(2.2, left=0.6, right=0.2)
    percents = 2 * np.array(baseline["density"])  # each bar is 0.02 wide
    axes.stairs(percents, np.linspace(-1, 1, 101), fill=True, color=BLUE, label="random tokens")
    spread = baseline["std_if_isotropic"]
    axes.axvspan(-spread, spread, color=ORANGE, alpha=0.45, linewidth=0, label="±1/√d")
    axes.set(xlabel="cosine", ylabel="pairs (%)", xlim=(-1, 1), xticks=(-1, -0.5, 0, 0.5, 1))
    axes.set_ylim(0, max(20, 1.05 * percents.max()))
    axes.legend(loc="upper left")
    return figure
