"""Run a plot, and save each of its figures as SVG and PNG."""

import functools
import io
import re
import warnings
from typing import Any

import matplotlib.backends.backend_svg
import typst
from matplotlib.figure import Figure

from innerproduct.base.fonts import shipped_folder
from innerproduct.config.steps import import_step
from innerproduct.plotting import STYLE
from innerproduct.results.outcome import Outcome, file_name

PAGE = b'#set page(width: auto, height: auto, margin: 0pt)\n#image(bytes(sys.inputs.svg), format: "svg")'
TAG = re.compile(r"<[^<>]*>(?:\s+(?=<(?!/text|/tspan|tspan)))?")
# What a tag can do without, and what takes its place. A hundredth of a point is finer than any screen or printer.
SHORTER = [
    (re.compile(r' transform="rotate\(-?0 [^"]*\)"|(?<=>)\s+'), ""),
    (re.compile(r'(?<=<g) id="(?:figure|axes|patch|line2d|text|[xy]tick|legend|matplotlib\.axis|\w+Collection)_\d+"'), ""),
    (re.compile(r' (?:d|x|y)="[^"]*"'), lambda place: " ".join(re.sub(r"(\.\d\d)\d+", r"\1", f"-{place[0]}").split())[1:]),
    (re.compile(r" font-family: 'DejaVu Sans';"), ""),
]
FONT = "<style>text{font-family:'DejaVu Sans',Verdana,sans-serif}</style>"


def draw(name: str, function: str, results: dict[Any, Any]) -> Outcome:
    """`function` is in steps/plots/`name`.py."""
    if not results:
        return Outcome()
    with matplotlib.rc_context({**matplotlib.rcParamsDefault, "backend": "svg", **STYLE}), warnings.catch_warnings():
        # Text stays text in the SVG, so whoever shows it supplies the glyphs.
        warnings.filterwarnings("ignore", message="Glyph .* missing from")
        figures = getattr(import_step(f"plots.{name}"), function)(results)
        drawn = {key: _svg(figure) for key, figure in figures.items()}
    files = {file_name(key, "svg"): svg.encode() for key, svg in drawn.items()}
    return Outcome(files=files | {file_name(key, "png"): _png(svg) for key, svg in drawn.items()})


def _png(svg: str) -> bytes:
    """As the PDF shows it, and on white. Typst takes less than half as long as a second drawing would."""
    png = typst.compile(PAGE, format="png", ppi=160, font_paths=_fonts(), sys_inputs={"svg": svg})
    assert isinstance(png, bytes)
    return png


@functools.cache
def _fonts() -> typst.Fonts:
    return typst.Fonts(include_system_fonts=False, include_embedded_fonts=False, font_paths=[str(shipped_folder())])


def _svg(figure: Figure) -> str:
    stream = io.StringIO()
    figure.savefig(stream, format="svg", metadata={"Date": None, "Creator": None, "Format": None, "Type": None})
    return _shortened("<svg" + stream.getvalue().partition("<svg")[2])


def _shortened(svg: str) -> str:
    """The same picture in about half the bytes. Only tags are touched, and never the text between them."""
    svg = re.sub(r">\s*\n\s*<", "><", svg)
    # A hundredth of a point is finer than any screen or printer.
    svg = re.sub(r"<(?:path|use|text) [^<>]*>", lambda tag: re.sub(r"(?<=\.\d\d)\d+(?=[ \"\n])|\s*\n", "", tag[0]), svg)
    return svg
