from typing import Any

from matplotlib.figure import Figure

from innerproduct.plotting import COLOURS, MARKERS, WIDTH, label_points, token_label


def plot(result: dict[str, Any]) -> dict[str, Figure]:
    if not result.get("map"):
        return {}
    figure = Figure(figsize=(WIDTH, 2.9))
    axes = figure.add_axes((0.01, 0.01, 0.98, 0.98), xticks=[], yticks=[])
    axes.spines[:].set_visible(True)
    labels: list[tuple[float, float, str, dict[str, Any]]] = []
    for group in dict.fromkeys(point["group"] for point in result["map"]["points"]):
        points = [point for point in result["map"]["points"] if point["group"] == group]
        across, up = zip(*(point["at"] for point in points), strict=True)
        axes.scatter(across, up, s=18, color=COLOURS[group], marker=MARKERS[group])
        for place, point in enumerate(points):
            look = {"color": COLOURS[group], "weight": "normal" if place else "bold"}
            labels.append((across[place], up[place], token_label(point["token"], 14), look))
    # One scale for both axes, so that a distance means the same in any direction.
    xs, ys = zip(*(point["at"] for point in result["map"]["points"]), strict=True)
    half = 0.68 * max((max(xs) - min(xs)) / WIDTH, (max(ys) - min(ys)) / 2.9)
    x, y = (max(xs) + min(xs)) / 2, (max(ys) + min(ys)) / 2
    axes.set(xlim=(x - half * WIDTH, x + half * WIDTH), ylim=(y - half * 2.9, y + half * 2.9))
    label_points(axes, labels)
    return {"map": figure}
