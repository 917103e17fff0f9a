"""The one style of every figure."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.transforms import Affine2D, Bbox

from innerproduct.base.fonts import drawable
from innerproduct.text import shortened, visible, visible_token

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#555555", "#F0E442"]
BLUE, RED, GREEN, ORANGE = COLOURS[:4]
GREY, INK = "#999999", "#222222"
MARKERS = "os^Dv<>P"
DASHES = ["-", "--", ":", "-."]
WIDTH = 4.4  # inches: the most at which 9-point text can be read on a phone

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
    "legend.fontsize": 9,
    "savefig.transparent": True,
}


def canvas(width: float = WIDTH, height: float = 2.9) -> tuple[Figure, Axes]:
    """Sizes are in inches. A figure wider than the default scrolls sideways on a phone."""
    figure = Figure(figsize=(width, height), layout="constrained")
    return figure, figure.add_subplot()


def framed(height: float, left: float, top: float = 0.1, right: float = 0.1) -> tuple[Figure, Axes]:
    """A canvas with fixed margins, in inches. It draws in half the time, and each model's axes lie in one place."""
    figure, bottom = Figure(figsize=(WIDTH, height)), 0.45
    box = (left / WIDTH, bottom / height, 1 - (left + right) / WIDTH, 1 - (top + bottom) / height)
    return figure, figure.add_axes(box)


def label_points(axes: Axes, points: list[tuple[float, float, str, dict[str, Any]]]) -> None:
    """Write each point's text at the nearest free spot. For a `framed` canvas, once its limits are set."""
    to_points = axes.transData + Affine2D().scale(72 / axes.figure.dpi)
    frame = Bbox(to_points.transform(axes.viewLim))
    spots = [to_points.transform((x, y)) for x, y, _, _ in points]
    taken = [Bbox.from_bounds(x - 3, y - 3, 6, 6) for x, y in spots]
    for (x, y, text, look), (across, up) in zip(points, spots, strict=True):
        width = 5.6 * len(text) + 2
        shifts = [(side, 11 * lift) for lift in sorted(range(-8, 9), key=abs) for side in (9, -9 - width)]
        tried: list[tuple[int, float, int, Bbox]] = []
        for side, lift in shifts:
            box = Bbox.from_bounds(across + side, up + lift - 5, width, 10)
            clashes = box.count_overlaps(taken) + 9 * (frame.count_contains(box.corners()) < 4)
            tried.append((clashes, side, lift, box))
            if not clashes:
                break
        _, side, lift, box = min(tried, key=lambda one: one[0])
        taken.append(box)
        on_right = side > 0
        end = to_points.inverted().transform((across + (side if on_right else side + width), up + lift))
        axes.plot((x, end[0]), (y, end[1]), color=GREY, linewidth=0.5, zorder=0, scalex=False, scaley=False)
        axes.text(end[0], end[1], text, ha="left" if on_right else "right", va="center", **look)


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
