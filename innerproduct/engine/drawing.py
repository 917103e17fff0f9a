"""Run one plot on stored results."""

import io
import re
import warnings
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from innerproduct.engine.catalog import import_step
from innerproduct.files import read_json
from innerproduct.plotting import STYLE


def draw(name: str, function: str, entries: str | dict[str, str]) -> dict[str, Any]:
    if isinstance(entries, str):
        results = read_json(entries).get("numbers")
    else:
        stored = {model: read_json(entry) for model, entry in entries.items()}
        results = {model: entry["numbers"] for model, entry in stored.items() if "numbers" in entry}
    if not results:
        return {"figures": {}}
    with matplotlib.rc_context({**matplotlib.rcParamsDefault, "backend": "svg", **STYLE}), warnings.catch_warnings():
        # Text stays text in the SVG, so whoever shows it supplies the glyphs.
        warnings.filterwarnings("ignore", message="Glyph .* missing from")
        figures = getattr(import_step(f"plots.{name}"), function)(results)
        return {"figures": {key: _svg(figure) for key, figure in figures.items()}}


def _svg(figure: Figure) -> str:
    stream = io.StringIO()
    figure.savefig(stream, format="svg", metadata={"Date": None, "Creator": None, "Format": None, "Type": None})
    svg = stream.getvalue()
    svg = svg[svg.index("<svg") :].replace("'DejaVu Sans'", "'DejaVu Sans', Verdana, sans-serif")
    # A hundredth of a point is finer than any screen or printer.
    return re.sub(r' d="[^"<>]*"', lambda path: re.sub(r"(\.\d\d)\d+|\s*\n", r"\1 ", path[0]).replace("  ", " "), svg)
