from typing import Any

import numpy as np
from matplotlib.figure import Figure

from innerproduct.plotting import BLUE, GREEN, GREY, RED, WIDTH


def plot(result: dict[str, Any]) -> dict[str, Figure]:
    figure = Figure(figsize=(WIDTH, 4.4))
    figure.subplots_adjust(left=0.14, right=0.98, bottom=0.11, top=0.98, hspace=0.35)
    plane, curve = figure.subplots(2, 1, height_ratios=(2, 1))
    x, w, length = np.array(result["x"]), np.array(result["w"]), result["length"]
    turn = np.linspace(0, 2 * np.pi, 73)
    shadow = w / length * result["projection"]

    plane.plot(length * np.cos(turn), length * np.sin(turn), color=GREY, linewidth=0.6)
    plane.plot(*zip((0, 0), shadow, strict=True), color=GREEN, linewidth=5, alpha=0.4, label="projection of x on w")
    plane.plot(*zip(x, shadow, strict=True), color=GREY, linestyle=":")
    for name, tip, colour, lift in (("x", x, BLUE, 0.15), ("w", w, RED, -0.4)):
        plane.annotate(
            "", tuple(tip), (0, 0), arrowprops={"arrowstyle": "-|>", "color": colour, "shrinkA": 0, "shrinkB": 0}
        )
        plane.text(tip[0] - 0.2, tip[1] + lift, name, color=colour, weight="bold")
    plane.set(aspect="equal", xlim=(-1.8, 3), ylim=(-1.7, 2.1), xlabel="first number", ylabel="second number")
    plane.set(xticks=range(-1, 4), yticks=range(-1, 3))
    plane.legend(loc="upper left", borderaxespad=0)

    curve.axhline(0, color=GREY, linewidth=0.6)
    curve.plot(np.degrees(turn), length * (x[0] * np.cos(turn) + x[1] * np.sin(turn)), color=BLUE)
    curve.plot(np.degrees(result["angle"]), result["by_products"], "o", color=RED)
    curve.annotate(
        "w as drawn", (np.degrees(result["angle"]), result["by_products"]), (16, 0), textcoords="offset points"
    )
    curve.set(xlabel="direction of w (degrees)", ylabel="x · w", xticks=range(0, 361, 90))
    return {"turning": figure}
