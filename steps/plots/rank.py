from typing import Any

from matplotlib.figure import Figure

from innerproduct.plotting import BLUE, RED, canvas, token_label


def plot(result: dict[str, Any]) -> dict[str, Figure]:
    if not result["top"]:
        return {}
    target = result["target"]
    tokens = result["top"] + ([] if target["id"] in [token["id"] for token in result["top"]] else [target])
    figure, axes = canvas(height=2.1)
    percents = [100 * token["probability"] for token in tokens]
    is_target = [token["id"] == target["id"] for token in tokens]
    bars = axes.barh(range(len(tokens)), percents, color=[RED if one else BLUE for one in is_target])
    notes = [f"{percent:.3g}%" + (" (target)" if one else "") for percent, one in zip(percents, is_target, strict=True)]
    axes.bar_label(bars, notes, padding=3, fontsize=8)
    axes.set_yticks(range(len(tokens)), [token_label(token["token"]) for token in tokens])
    axes.set(xlabel="probability of coming next (%)", xlim=(0, 1.4 * max(percents)), ylim=(len(tokens) - 0.4, -0.6))
    return {"top": figure}
