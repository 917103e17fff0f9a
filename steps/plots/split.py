from typing import Any

import numpy as np
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

from innerproduct.plotting import BLUE, GREY, INK, ORANGE, WIDTH, framed, heat_map, label

MIXER, FEED_FORWARD, PLAIN = "#cfe5f3", "#fbe8c0", "#eeeeee"
# In inches.
ROW, BOX, STREAM, LEFT = 0.34, 0.22, 0.42, 0.85


def plot(result: dict[str, Any]) -> dict[str, Figure]:
    figures = {"block": diagram(result["diagram"]), "waterfall": waterfall(result)}
    return figures | ({"heads": head_map(result)} if result["largest"] else {})


def rectangle(left: float, right: float, low: float, high: float) -> list[tuple[float, float]]:
    return [(left, low), (right, low), (right, high), (left, high)]


def few(count: int, most: int) -> range:
    return range(0, count, next((step for step in (1, 2, 5, 10, 20) if count <= most * step), count // most))


def waterfall(result: dict[str, Any]) -> Figure:
    blocks = result["blocks"]
    count, apart = len(blocks), max(len(blocks) / 7, 0.8)  # the labels at the ends need room
    bars = [(-0.5 - apart, result["embedding"], GREY)]
    for place, block in enumerate(blocks):
        bars += [(place - 0.22, block["mixer"], BLUE), (place + 0.22, block["feed_forward"], ORANGE)]
    bars.append((count - 1 + apart, result["constant"], GREY))
    places, shares, colours = zip(*bars, strict=True)
    levels, end = np.cumsum([0, *shares]), count - 1 + 2.1 * apart
    shapes = [rectangle(x - 0.22, x + 0.22, *ends) for x, *ends in zip(places, levels[:-1], levels[1:], strict=True)]
    shapes.append(rectangle(end - 0.22, end + 0.22, 0, levels[-1]))

    figure, axes = framed(2.7, left=0.6, top=0.3, right=0.15)
    axes.step([*places, end], [*levels[1:], levels[-1]], where="post", color=GREY, linewidth=0.5, zorder=0)
    axes.axhline(0, color=GREY, linewidth=0.5, zorder=0)
    axes.add_collection(PolyCollection(shapes, facecolors=[*colours, INK], linewidths=0))
    ticks = [tick for tick in few(count, 6) if count < 8 or tick < count - 0.3 * apart]
    names = ["emb.", *(str(blocks[tick]["block"]) for tick in ticks), "const.", "sum"]
    axes.set_xticks([places[0], *ticks, places[-1], end], names)
    axes.set(xlabel="block", ylabel="running total of the shares")
    axes.locator_params(axis="y", nbins=5)
    figure.text(0.14, 0.94, "■ mixer (left)", color=BLUE)
    figure.text(0.42, 0.94, "■ feed-forward part (right)", color="#a56f00")
    return figure


def head_map(result: dict[str, Any]) -> Figure:
    blocks, top = result["blocks"], result["largest"][0]
    shares = np.full((max(len(block["heads"]) for block in blocks), len(blocks)), np.nan)
    for place, block in enumerate(blocks):
        shares[: len(block["heads"]), place] = block["heads"]
    numbers = [block["block"] for block in blocks]
    figure, axes = heat_map(
        shares, xlabel="block", ylabel="head", scale="share of the lead", columns=numbers, centred=True
    )
    x, y = numbers.index(top["block"]), top["head"]
    axes.add_collection(
        PolyCollection([rectangle(x - 0.5, x + 0.5, y - 0.5, y + 0.5)], facecolors="none", edgecolors=INK)
    )
    return figure


def diagram(block: dict[str, Any]) -> Figure:
    """The stream runs down the left. Each branch leaves it, goes down through its rows, and is added back."""
    boxes: list[tuple[float, float, float, float, str, str]] = []  # centre, width, top, height, text, colour
    lines: list[list[tuple[float, float]]] = []
    sums, y, middle = [], 0.35, (LEFT + WIDTH) / 2
    for stage in block["stages"]:
        if stage["norm_on_stream"]:
            boxes.append((STREAM, 0.6, y, BOX, "norm", PLAIN))
            y += ROW
        if not stage["rows"]:
            continue
        start, y = y, y + 0.12
        for row in stage["rows"]:
            for line in (row[first : first + 3] for first in range(0, len(row), 3)):
                height = BOX + 0.15 * any("sizes" in box or "of" in box for box in line)
                room = (WIDTH - LEFT) / max(len(line), 2)
                for place, box in enumerate(line):
                    x = middle + room * (place - (len(line) - 1) / 2)
                    boxes.append((x, room - 0.06, y, height, _words(box, room), _colour(box)))
                y += height + 0.03
            y += ROW - BOX - 0.03
            lines.append([(middle, y - ROW + BOX), (middle, y)])
        lines += [[(STREAM, start), (middle, start), (middle, start + 0.12)], [(middle, y), (STREAM, y)]]
        sums.append(y)
        y += 0.25

    figure = Figure(figsize=(WIDTH, y + 0.1))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, WIDTH), ylim=(y + 0.1, 0))
    axes.set_axis_off()
    axes.add_collection(PolyCollection(lines, closed=False, facecolors="none", edgecolors=INK, linewidths=0.8))
    axes.plot([STREAM] * 2, [0.22, y], color=INK, linewidth=2, marker="v", markevery=[1], zorder=1)
    axes.text(0.02, 0.15, "residual stream")
    shapes = [rectangle(x - wide / 2, x + wide / 2, top, top + high) for x, wide, top, high, *_ in boxes]
    axes.add_collection(PolyCollection(shapes, facecolors=[box[5] for box in boxes], edgecolors=GREY, linewidths=0.5))
    for x, _, top, high, text, _ in boxes:
        axes.text(x, top + high / 2, text, ha="center", va="center")
    axes.plot([STREAM] * len(sums), sums, "o", color="white", markeredgecolor=INK, markersize=13)
    axes.plot([STREAM] * len(sums), sums, "+", color=INK, markersize=9)
    return figure


def _words(box: dict[str, Any], room: float) -> str:
    below = "{:,} → {:,}".format(*box["sizes"]) if "sizes" in box else f"of {box['of']}" if "of" in box else ""
    return "\n".join(label(line, int(room * 13.5)) for line in (box["label"], below) if line)


def _colour(box: dict[str, Any]) -> str:
    return PLAIN if box["kind"] == "norm" else MIXER if box["mixer"] else FEED_FORWARD
