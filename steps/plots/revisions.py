"""Each series against its steps: the tracked numbers as curves, and its heads and matrices as maps."""

from collections.abc import Iterator
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from innerproduct.numbers import ModelResults, NoResult, Numbers, SeriesSummary, look_up
from innerproduct.plotting import WIDTH, heat_map, label, log_ticks, series

# The step, the key of each block's list of heads, the name of the colour scale, and its limits.
HEAD_MAPS = {
    "induction": ("copying", "induction", "attention to the token after the earlier copy", (0, 1)),
    "previous": ("copying", "previous", "attention to the previous token", (0, 1)),
    "share": ("split", "heads", "share of the lead", None),
}
MOST_HEADS, MOST_LOGGED = 24, 400
PANEL = 1.4  # inches


def plot(numbers: Numbers) -> dict[str, Figure]:
    """Series that have steps share the figure `tracked`. Every other name ends in its series' place, from 1."""
    every = {name: run for name, run in numbers["series"].items() if run["revisions"]}
    figures = {"tracked": curves({name: run for name, run in every.items() if run["axis"] != "order"})}
    for place, (name, run) in enumerate(numbers["series"].items(), start=1):
        models = [numbers["models"][each["model"]] for each in run["revisions"]]
        drawn = {"tracked": curves({name: run}) if run["axis"] == "order" else None, "matrices": matrices(run)}
        drawn |= {kind: heads(run, models, *about) for kind, about in HEAD_MAPS.items()}
        figures |= {f"{kind}-{place}": figure for kind, figure in drawn.items()}
    return {name: figure for name, figure in figures.items() if figure}


def curves(runs: dict[str, SeriesSummary]) -> Figure | None:
    """One panel for each number. The trainer's own loss goes beside the first that is a loss, or else alone."""
    titles = list(dict.fromkeys(tracked["number"] for run in runs.values() for tracked in run["tracked"]))
    beside = next((title for title in titles if title.endswith("loss")), "logged by the trainer")
    if beside not in titles and any(run["logged"] for run in runs.values()):
        titles.append(beside)
    if not titles:
        return None
    figure = Figure(figsize=(WIDTH, 0.8 + PANEL * len(titles)), layout="constrained")
    panels = dict(zip(titles, figure.subplots(len(titles), sharex=True, squeeze=False).flat, strict=True))
    legend = {}
    for index, (name, run) in enumerate(runs.items()):
        look, stepped = series(index), run["axis"] != "order"
        places = [each["step"] if stepped else at for at, each in enumerate(run["revisions"])]
        for tracked in run["tracked"]:
            values = np.array(tracked["values"], dtype=float)
            [legend[label(name)]] = panels[tracked["number"]].plot(
                places, values, **look | {"markersize": 3, "clip_on": False}
            )
        for kind, steps, losses in logged(run):
            faint = {
                "color": look["color"],
                "alpha": 0.45,
                "linewidth": 1,
                "linestyle": "-" if kind == "training" else ":",
            }
            [legend[f"{label(name, 14)}: {kind} log"]] = panels[beside].plot(steps, losses, **faint)
    for title, axes in panels.items():
        axes.set_title(fill(label(title, 100), 50), loc="left")
        axes.yaxis.set_major_locator(MaxNLocator(4))
    step_axis(axes, list(runs.values()))
    if len(legend) > 1:
        figure.legend(legend.values(), legend, loc="outside upper center", ncols=2)
    return figure


def logged(run: SeriesSummary) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """A long log is drawn as the means of its stretches."""
    lines = [(line["step"], line["loss"], line["eval_loss"]) for line in run["logged"]]
    for kind, column in (("training", 1), ("evaluation", 2)):
        points = np.array([(line[0], line[column]) for line in lines if line[column] is not None], dtype=float)
        if len(points) and run["axis"] != "order":
            means = np.array([part.mean(0) for part in np.array_split(points, min(len(points), MOST_LOGGED))])
            yield kind, means[:, 0], means[:, 1]


def step_axis(axes: Axes, runs: list[SeriesSummary]) -> None:
    if runs[0]["axis"] == "order":
        names = [label(each["revision"], 14) for each in runs[0]["revisions"]]
        ticks = range(0, len(names), 1 + len(names) // 8)
        axes.set_xticks(ticks, [names[tick] for tick in ticks], rotation=45, ha="right", rotation_mode="anchor")
        return
    axes.set_xlabel("training step")
    if any(run["axis"] == "log" for run in runs):
        steps = [each["step"] for run in runs for each in run["revisions"]]
        axes.set_xscale(
            "symlog", linthresh=10 ** int(np.log10(min(filter(None, steps)))), linscale=0.5
        )  # 0 has a place
        log_ticks(axes.xaxis)
        axes.set_xlim(left=0 if 0 in steps else None)
    else:
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.xaxis.set_major_formatter("{x:,.0f}")


def heads(
    run: SeriesSummary, models: list[ModelResults], step: str, key: str, scale: str, limits: Any
) -> Figure | None:
    """Of many heads, those whose values reach furthest from zero."""
    columns = [head_values(model, step, key) for model in models]
    names = sorted({head for column in columns for head in column})
    reach = {head: max(abs(column.get(head) or 0) for column in columns) for head in names}
    shown = sorted(sorted(names, key=lambda head: -reach[head])[:MOST_HEADS])
    if not shown:
        return None
    values = [[column.get(head) for column in columns] for head in shown]
    rows = [f"{block}.{head}" for block, head in shown]
    return by_revision(run, values, ylabel="head", scale=scale, rows=rows, limits=limits, centred=limits is None)


def head_values(model: ModelResults, step: str, key: str) -> dict[tuple[int, int], float | None]:
    """A user's own step of that name may hold anything."""
    try:
        blocks = look_up(model, step)["blocks"] if step in model else []
        return {
            (block["block"], head): None if value is None else float(value)
            for block in blocks
            for head, value in enumerate(block.get(key) or [])
        }
    except (NoResult, LookupError, TypeError, ValueError, AttributeError):
        return {}


def matrices(run: SeriesSummary) -> Figure | None:
    values = [matrix["from_previous"] for matrix in run["matrices"]]
    if not any(map(any, values)):
        return None
    rows = [short_name(matrix["tensor"]) for matrix in run["matrices"]]
    return by_revision(run, values, scale="relative change from the revision before", rows=rows, log=True)


def short_name(tensor: str) -> str:
    """model.layers.3.mlp.up_proj.weight gives 3.mlp.up_proj."""
    parts = tensor.removesuffix(".weight").split(".")
    return ".".join(parts[next((at for at, part in enumerate(parts) if part.isdecimal()), -1) :])


def by_revision(run: SeriesSummary, values: list[list[float | None]], **options: Any) -> Figure:
    stepped = run["axis"] != "order"
    columns = [f"{each['step']:,}" if stepped else each["revision"] for each in run["revisions"]]
    return heat_map(
        np.array(values, dtype=float), xlabel="training step" if stepped else "revision", columns=columns, **options
    )[0]
