"""The one style of every figure."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.image import BboxImage
from matplotlib.rcsetup import cycler
from matplotlib.transforms import Affine2D, Bbox, TransformedBbox
from numpy.typing import ArrayLike

from innerproduct.base.fonts import drawable
from innerproduct.text import shortened, visible, visible_token

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#555555", "#F0E442"]
BLUE, RED, GREEN, ORANGE = COLOURS[:4]
GREY, INK, MISSING = "#999999", "#222222", "#c8c8c8"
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
        _, side, lift, box = min(tried, key=lambda attempt: attempt[0])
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


def heat_map(
    values: ArrayLike,
    *,
    xlabel: str,
    ylabel: str = "",
    scale: str,
    columns: Sequence[object] | None = None,
    rows: Sequence[object] | None = None,
    centred: bool = False,
    log: bool = False,
    limits: tuple[float, float] | None = None,
) -> tuple[Figure, Axes]:
    """values[row][column] as colours, under a colour scale that `scale` names. A cell's centre is at (column, row).

    `columns` and `rows` are their labels. With `centred`, zero is white, blue is above it and red below. A value that
    is missing or not finite is grey, and so with `log` is one that is not above zero.
    """
    cells = np.ma.masked_invalid(np.array(values, dtype=float, ndmin=2))
    cells = np.ma.masked_less_equal(cells, 0) if log else cells
    low, high = limits or _colour_limits(cells.compressed(), centred, log)
    norm, colours = (LogNorm if log else Normalize)(low, high), colormaps["RdBu" if centred else "Blues"]
    height, width = cells.shape
    # Rows that have names get a line each, and numbered ones only a few ticks.
    named = rows is not None and any(isinstance(row, str) for row in rows)
    row_ticks = _ticks(range(height) if rows is None else rows, 48 if named else 6)
    column_ticks = _ticks(range(width) if columns is None else columns, 8)
    left = 0.2 + 0.2 * bool(ylabel) + 0.075 * max(map(len, row_ticks.values()), default=0)
    tall = 0.16 * len(row_ticks) if named else min(0.12 * height, 2.4)
    figure, axes = framed(1.05 + max(tall, 0.5), left, top=0.6, right=0.2)
    if len(column_ticks) * (2 + max(map(len, column_ticks.values()), default=0)) * 0.075 > WIDTH - left:
        column_ticks = dict(list(column_ticks.items())[::2])
    axes.imshow(colours.with_extremes(bad=MISSING)(norm(cells), bytes=True), aspect="auto", interpolation="none")
    axes.set_xticks(list(column_ticks), column_ticks.values())
    axes.set_yticks(list(row_ticks), row_ticks.values())
    axes.set(xlabel=xlabel, ylabel=ylabel)

    # Drawn in the figure's own inches: a colorbar, with its second axes, takes as long again as the map.
    inches, top, (start, end) = figure.dpi_scale_trans, figure.get_figheight(), (WIDTH / 2 - 1, WIDTH / 2 + 1)
    bar = BboxImage(TransformedBbox(Bbox([[start, top - 0.5], [end, top - 0.4]]), inches), cmap=colours)
    bar.set_data(np.linspace(0, 1, 64)[None])
    figure.add_artist(bar)
    figure.text(WIDTH / 2, top - 0.17, scale, ha="center", transform=inches)
    for level in (0, 0.5, 1):
        text = f"{float(norm.inverse(level)):z.3g}".replace("-", "−")
        figure.text(start + level * (end - start), top - 0.35, text, ha="center", transform=inches)
    return figure, axes


def _colour_limits(finite: np.ndarray, centred: bool, log: bool) -> tuple[float, float]:
    largest = float(np.abs(finite).max(initial=0)) or 1
    if log:
        return min(float(finite.min(initial=largest)), largest / 10), largest
    if centred:
        return -largest, largest
    return (low := float(finite.min(initial=0))), float(finite.max(initial=0)) or (0 if low else 1)


def _ticks(names: Sequence[object], most: int) -> dict[int, str]:
    every = next((step for step in (1, 2, 5, 10, 20) if len(names) <= most * step), len(names) // most)
    return {place: label(str(names[place]), 22) for place in range(0, len(names), every)}
