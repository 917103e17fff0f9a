from typing import Any

from matplotlib.figure import Figure

from innerproduct.plotting import BLUE, RED, framed, token_label


def plot(result: dict[str, Any]) -> dict[str, Figure]:
    if not result["top"]:
        return {}
    target = result["target"]
    tokens = result["top"] + ([] if target["id"] in [token["id"] for token in result["top"]] else [target])
    figure, axes = framed(2.0, left=1.2, right=0.2)
    percents = [100 * token["probability"] for token in tokens]
    is_target = [token["id"] == target["id"] for token in tokens]
    axes.barh(range(len(tokens)), percents, color=[RED if marked else BLUE for marked in is_target])
    for row, (percent, marked) in enumerate(zip(percents, is_target, strict=True)):
        inside: dict[str, Any] = {"ha": "right", "color": "white"} if percent > 50 else {}
        note = ("<0.1%" if percent < 0.05 else ">99.9%" if percent >= 99.95 else f"{percent:.1f}%") + (
            " (target)" if marked else ""
        )
        axes.text(percent + (-2 if inside else 2), row, note, va="center", **inside)
    axes.set_yticks(range(len(tokens)), [token_label(token["token"], 14) for token in tokens])
    axes.set(xlabel="probability of coming next (%)", xlim=(0, 100), ylim=(len(tokens) - 0.4, -0.6))
    return {"top": figure}
