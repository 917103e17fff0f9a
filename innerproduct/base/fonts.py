"""The fonts of the figures and the PDF. They come with matplotlib and Typst, so every machine draws the same."""

import functools
from importlib.util import find_spec
from pathlib import Path

from fontTools.ttLib import TTFont

from innerproduct.base.errors import UserError


def shipped_folder() -> Path:
    spec = find_spec("matplotlib")  # found without the second that importing it takes
    assert spec is not None and spec.origin is not None
    return Path(spec.origin).parent / "mpl-data" / "fonts" / "ttf"


def font_files(folder: str | None) -> list[Path]:
    found = Path(folder).expanduser().rglob("*") if folder else []
    return sorted(path for path in found if path.suffix.lower() in (".ttf", ".otf", ".ttc"))


@functools.cache
def drawable(own_folder: str | None = None) -> frozenset[int]:
    """The characters that have a glyph."""
    covered: set[int] = set()
    for path in [shipped_folder() / "DejaVuSans.ttf", *font_files(own_folder)]:
        try:
            with TTFont(path, fontNumber=0, lazy=True) as font:
                covered.update(font.getBestCmap() or ())
        except Exception:  # fontTools raises whatever its parser trips over
            raise UserError(f"{path}, in report.fonts, is not a font that can be read. Remove it.") from None
    return frozenset(covered)
