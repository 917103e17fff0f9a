import math
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from innerproduct.plotting import GREY, framed, label, log_ticks, series

IN_LEGEND = 16


def plot_all(results: dict[str, Any]) -> dict[str, Figure]:
    attending = {name: result for name, result in results.items() if result["cases"][0]["attention_flops"]}
    if not attending:
        return {}
    legend = 0.2 + 0.19 * math.ceil(min(len(attending), IN_LEGEND) / 2)
    figure, axes = framed(2.5 + legend, left=0.6, top=legend, right=0.3)
    axes.axhline(50, color=GREY, linewidth=0.6)
    lengths = [case["tokens"] for result in attending.values() for case in result["cases"]]
    longest = max(*lengths, *(4 * (result["overtakes_at"] or 0) for result in attending.values()), 10)
    for index, (name, result) in enumerate(attending.items()):
        look = series(index)
        if result["overtakes_at"]:
            tokens = np.geomspace(1, longest, 80)
            share = 100 * tokens / (tokens + result["overtakes_at"])
            axes.plot(tokens, share, **{**look, "marker": ""}, linewidth=1.2)
        for past in (False, True):
            cases = [case for case in result["cases"] if case["past_context"] == past]
            points = sorted({(case["tokens"], 100 * case["attention_share"]) for case in cases})
            fill = "none" if past else look["color"]
            axes.plot([x for x, _ in points], [y for _, y in points], **{**look, "linestyle": ""}, markerfacecolor=fill)
        if index < IN_LEGEND:
            axes.plot([], [], **look, label=label(name, 20))
    axes.set(xlabel="T (tokens)", ylabel="share of the whole model (%)", xscale="log", ylim=(-2, 100))
    log_ticks(axes.xaxis)
    axes.minorticks_off()
    figure.legend(loc="upper center", ncols=2, handlelength=3)
    return {"attention-share": figure}
