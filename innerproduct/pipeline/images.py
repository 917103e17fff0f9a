"""Run a plot, and save each of its figures as SVG and PNG."""

import io
import re
import warnings
from typing import Any

import matplotlib.backends.backend_svg
from matplotlib.figure import Figure

from innerproduct.config.steps import import_step
from innerproduct.plotting import STYLE
from innerproduct.results.outcome import Outcome, file_name

PNG_DPI = 160


def draw(name: str, function: str, results: dict[str, Any]) -> Outcome:
    if not results:
        return Outcome()
    with matplotlib.rc_context({**matplotlib.rcParamsDefault, "backend": "svg", **STYLE}), warnings.catch_warnings():
        # Text stays text in the SVG, so whoever shows it supplies the glyphs.
        warnings.filterwarnings("ignore", message="Glyph .* missing from")
        figures = getattr(import_step(f"plots.{name}"), function)(results)
        files = {}
        for key, figure in figures.items():
            files[file_name(key, "png")] = _png(figure)
            figure.set_layout_engine("none")  # laying it out takes half of the time, and once is enough
            files[file_name(key, "svg")] = _svg(figure).encode()
        return Outcome(files=files)


def _png(figure: Figure) -> bytes:
    """On white, since it is for pasting where the background is not known."""
    stream = io.BytesIO()
    options = {"metadata": {"Software": None}, "pil_kwargs": {"compress_level": 3}}
    figure.savefig(stream, format="png", dpi=PNG_DPI, transparent=False, facecolor="white", **options)
    return stream.getvalue()


def _svg(figure: Figure) -> str:
    stream = io.StringIO()
    figure.savefig(stream, format="svg", metadata={"Date": None, "Creator": None, "Format": None, "Type": None})
    svg = stream.getvalue()
    svg = svg[svg.index("<svg") :].replace("'DejaVu Sans'", "'DejaVu Sans', Verdana, sans-serif")
    # A hundredth of a point is finer than any screen or printer.
    return re.sub(r' d="[^"<>]*"', lambda path: re.sub(r"(\.\d\d)\d+|\s*\n", r"\1 ", path[0]).replace("  ", " "), svg)
