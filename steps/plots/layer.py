from typing import Any

from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from innerproduct.plotting import BLUE, GREY, RED, WIDTH


def plot(result: dict[str, Any]) -> dict[str, Figure]:
    figure = Figure(figsize=(WIDTH, 3.5))
    figure.subplots_adjust(left=0, right=1, bottom=0.01, top=0.93, hspace=0.18)
    rows, x = result["rows"], result["x"]
    width = len(x)
    titles = ("by rows: one dot product for each output", "by columns: each input weights a column")
    for axes, title, by_rows in zip(figure.subplots(2, 1), titles, (True, False), strict=True):
        cells: list[tuple[float, float, float, bool]] = [
            (i, -1.4, value, by_rows or i == 0) for i, value in enumerate(x)
        ]
        cells += [
            (i, o, value, (o if by_rows else i) == 0) for o, row in enumerate(rows) for i, value in enumerate(row)
        ]
        outputs = result["by_rows" if by_rows else "by_columns"]
        cells += [(width + 0.6, o, value, not by_rows or o == 0) for o, value in enumerate(outputs)]
        for column, row, value, lit in cells:
            fill = ((BLUE if by_rows else RED), 0.25) if lit else "none"
            axes.add_patch(Rectangle((column, row), 1, 1, facecolor=fill, edgecolor=GREY, linewidth=0.5))
            axes.text(column + 0.5, row + 0.5, f"{round(value, 2):g}".replace("-", "−"), ha="center", va="center")
        for name, place in {"x": (-0.4, -0.9), "W": (-0.4, len(rows) / 2), "y": (width + 1.1, -0.4)}.items():
            axes.text(*place, name, ha="center", va="center", weight="bold")
        axes.set_title(title, y=1)
        axes.set(xlim=(-0.8, width + 1.7), ylim=(len(rows) + 0.1, -1.5))
        axes.axis("off")
    return {"two-ways": figure}
