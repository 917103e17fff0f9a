"""Run one plot on stored results."""

import io
import re
import warnings
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from innerproduct.config.steps import import_step
from innerproduct.plotting import STYLE
from innerproduct.results.outcome import Outcome, file_name


def draw(name: str, function: str, results: dict[str, Any]) -> Outcome:
    if not results:
        return Outcome()
    with matplotlib.rc_context({**matplotlib.rcParamsDefault, "backend": "svg", **STYLE}), warnings.catch_warnings():
        # Text stays text in the SVG, so whoever shows it supplies the glyphs.
        warnings.filterwarnings("ignore", message="Glyph .* missing from")
        figures = getattr(import_step(f"plots.{name}"), function)(results)
        return Outcome(files={file_name(key, "svg"): _svg(figure).encode() for key, figure in figures.items()})


def _svg(figure: Figure) -> str:
    stream = io.StringIO()
    figure.savefig(stream, format="svg", metadata={"Date": None, "Creator": None, "Format": None, "Type": None})
    svg = stream.getvalue()
    svg = svg[svg.index("<svg") :].replace("'DejaVu Sans'", "'DejaVu Sans', Verdana, sans-serif")
    # A hundredth of a point is finer than any screen or printer.
    return re.sub(r' d="[^"<>]*"', lambda path: re.sub(r"(\.\d\d)\d+|\s*\n", r"\1 ", path[0]).replace("  ", " "), svg)
