"""Run a plot, and save each of its figures as SVG and PNG."""

import functools
import io
import re
import warnings
from collections.abc import Mapping
from typing import Any

import matplotlib.backends.backend_svg
import typst
from matplotlib.figure import Figure

from innerproduct.base.fonts import shipped_folder
from innerproduct.config.steps import import_step
from innerproduct.plotting import STYLE
from innerproduct.results.outcome import Outcome, file_name

PAGE = b'#set page(width: auto, height: auto, margin: 0pt)\n#image(bytes(sys.inputs.svg), format: "svg")'
FAMILY = "font-family: 'DejaVu Sans'"
# Within a tag: the ids that matplotlib counts out, a turn by no angle, line ends, and the font, which is said once.
NEEDLESS = re.compile(rf' id="(?:line2d|text|[xy]tick|patch)_\d+"| transform="rotate\(-?0 [^"]*\)"|\n| {FAMILY};')
COORDINATES = re.compile(r' [dxy]="[^"]*"')


def draw(name: str, function: str, results: Mapping[Any, Any]) -> Outcome:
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
    """The same picture in about half the bytes. The text between the tags is the user's, and is left as it is."""

    def coarser(coordinates: re.Match[str]) -> str:
        return re.sub(r"(\.\d\d)\d+", r"\1", coordinates[0])  # a hundredth of a point is finer than any printer

    svg = re.sub(r">\n *<", "><", svg)
    svg = re.sub(r"<[^<>]*>", lambda tag: COORDINATES.sub(coarser, NEEDLESS.sub("", tag[0])), svg)
    for _ in range(2):  # groups that only had an id, which lie two deep
        svg = re.sub(r"<g>((?:(?!</?g[ >]).)*)</g>", r"\1", svg)
    return svg.replace("<svg ", f'<svg style="{FAMILY}, Verdana, sans-serif" ', 1)
