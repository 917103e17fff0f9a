"""The author's own images, held in the page and in the PDF."""

import base64
import io
import re
from pathlib import Path
from xml.etree import ElementTree

from PIL import Image, ImageOps

from innerproduct.report.tree import Node

POINTS = {"": 0.75, "px": 0.75, "pt": 1, "mm": 72 / 25.4, "cm": 72 / 2.54, "in": 72}
PAGE_POINTS = 470  # the width of the PDF's text
ORIENTATION = 0x0112  # in EXIF


def picture(file: Path, alt: str, width: str | None) -> Node:
    """Raises ValueError, with the cause, for what is no image."""
    content, svg = file.read_bytes(), None
    try:
        if file.suffix.lower() == ".svg":
            svg, media_type = content.decode("utf-8-sig"), "image/svg+xml"
            points = _points(ElementTree.fromstring(content).get("width", "")) or PAGE_POINTS
        else:
            image: Image.Image = Image.open(io.BytesIO(content), formats=["PNG", "JPEG", "GIF", "WEBP"])
            image.load()
            media_type = "image/jpeg" if image.format == "MPO" else f"image/{str(image.format).lower()}"
            if image.getexif().get(ORIENTATION, 1) != 1:  # a browser would turn it, and Typst would not
                (image := ImageOps.exif_transpose(image)).save(stream := io.BytesIO(), media_type.partition("/")[2])
                content = stream.getvalue()
            points = image.width * POINTS["px"]
    except (OSError, ValueError, ElementTree.ParseError, Image.DecompressionBombError):
        raise ValueError("it is not a whole PNG, JPEG, GIF, WebP or SVG image") from None
    address = f"data:{media_type};base64,{base64.b64encode(content).decode()}"
    if svg is None:  # the PDF's shell takes only text
        size = f'width="{image.width}" height="{image.height}"'
        svg = f'<svg xmlns="http://www.w3.org/2000/svg" {size}><image {size} href="{address}"/></svg>'
    if width is not None and not _points(width):
        raise ValueError(f"its width is {width!r}. Write one such as 50% or 8cm")
    share = min((_points(width or "") or points) / PAGE_POINTS, 1)
    attributes = {"src": address, "alt": alt, "class": "own", "style": f"width: {share:.1%}"}
    return Node("element", tag="img", attributes=attributes, svg=svg, alt=alt, share=share)


def _points(length: str) -> float | None:
    found = re.fullmatch(rf"([0-9]*\.?[0-9]+)\s*(%|{'|'.join(POINTS)})", length.strip())
    return found and float(found[1]) * (POINTS | {"%": PAGE_POINTS / 100})[found[2]]
