from typing import Any

import numpy as np
from matplotlib.figure import Figure

from innerproduct.plotting import BLUE, GREY, ORANGE, canvas, token_label

LABELLED = 12


def plot(result: dict[str, Any]) -> dict[str, Figure]:
    if result["baseline"]["std"] is None:
        return {}
    return {"spelling": spelling(result), "random": random_pairs(result["baseline"])}


def spelling(result: dict[str, Any]) -> Figure:
    figure, axes = canvas()
    mean, std = result["baseline"]["mean"], result["baseline"]["std"]
    axes.axhspan(mean - std, mean + std, color=GREY, alpha=0.25, linewidth=0, label="random tokens (mean ± 1 std)")
    pairs = sorted((pair for pair in result["pairs"] if pair["closeness"] is not None), key=lambda p: p["closeness"])
    axes.scatter([pair["spelling"] for pair in pairs], [pair["closeness"] for pair in pairs], s=22, color=BLUE)
    widest = max([pair["spelling"] for pair in pairs] + [3])
    lowest = min([pair["closeness"] for pair in pairs] + [mean - std, 0])
    taken: list[tuple[float, float]] = []
    for pair in pairs if len(pairs) <= LABELLED else []:
        x, y = pair["spelling"], pair["closeness"]
        # Lift a label clear of any neighbour below it.
        height = max([y] + [other + 0.07 * (1 - lowest) for at, other in taken if abs(at - x) < 0.55 * widest])
        taken.append((x, height))
        text = f"{token_label(pair['a'], 12)} {token_label(pair['b'], 12)}"
        line = {"arrowstyle": "-", "color": GREY, "linewidth": 0.5, "relpos": (0, 0.5)}
        axes.annotate(text, (x, y), (x + 0.05 * widest, height), va="center", fontsize=8, arrowprops=line)
    axes.set(xlabel="spelling score (letters equal in place)", ylabel="closeness (cosine)")
    axes.set(xlim=(-0.06 * widest, 1.6 * widest), ylim=(lowest - 0.05, 1.08))
    axes.set_xticks(range(0, widest + 1, 1 + widest // 10))
    axes.legend(loc="upper right", borderaxespad=0)
    return figure


def random_pairs(baseline: dict[str, Any]) -> Figure:
    figure, axes = canvas(height=2.4)
    axes.stairs(baseline["density"], np.linspace(-1, 1, 101), fill=True, color=BLUE, label="random tokens")
    spread = baseline["std_if_isotropic"]
    axes.axvspan(-spread, spread, color=ORANGE, alpha=0.45, linewidth=0, label="±1/√d")
    axes.set(xlabel="cosine", ylabel="density", xlim=(-1, 1))
    axes.legend(loc="upper left")
    return figure
