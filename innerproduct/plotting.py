"""The one style of every figure."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from innerproduct.base.fonts import drawable
from innerproduct.text import shortened, visible, visible_token

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#555555", "#F0E442"]
BLUE, RED, GREEN, ORANGE = COLOURS[:4]
GREY, INK = "#999999", "#222222"
MARKERS = "os^Dv<>P"
DASHES = ["-", "--", ":", "-."]

STYLE: dict[Any, Any] = {
    "svg.hashsalt": "innerproduct",  # the same figure gives the same bytes
    "svg.fonttype": "none",
    "text.parse_math": False,  # a $ in a token is a dollar sign
    "font.family": "DejaVu Sans",
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.formatter.useoffset": False,
    **dict.fromkeys(["text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"], INK),
    **dict.fromkeys(["xtick.color", "ytick.color"], GREY),
    "legend.frameon": False,
    "legend.fontsize": 8,
    "savefig.transparent": True,
}


def canvas(width: float = 4.4, height: float = 2.9) -> tuple[Figure, Axes]:
    """Sizes are in inches. The default suits a figure that is drawn once for each model."""
    figure = Figure(figsize=(width, height), layout="constrained")
    return figure, figure.add_subplot()


def label(text: str, most: int = 28) -> str:
    """Any text, made fit for a figure. A legend would drop a label that begins with an underscore."""
    shown = shortened(visible(text, None if text.isascii() else drawable()), most)
    return f" {shown}" if shown.startswith("_") else shown


def token_label(text: str, most: int = 16) -> str:
    return label(visible_token(text), most)


def series(index: int) -> dict[str, Any]:
    """A look for each of many lines, which never rests on colour alone."""
    return {"color": COLOURS[index % 7], "linestyle": DASHES[index % 4], "marker": MARKERS[index % 8], "markersize": 4}


def log_ticks(axis: Any) -> None:
    """Plain numbers on a logarithmic axis. matplotlib's own would be formulas."""
    axis.set_major_formatter(lambda value, _: f"{value:,.0f}" if 1 <= value < 1e7 else f"{value:g}")
    axis.set_tick_params(which="minor", length=0, label1On=False)
