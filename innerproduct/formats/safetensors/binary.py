"""What a safetensors file says of itself, and whether the rest of the file bears it out."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from innerproduct.base.errors import UserError
from innerproduct.formats.errors import Damaged, damaged

HEADER_BYTES = 100_000_000  # the format's own limit
# By safetensors' name: PyTorch's name, and the bytes of one value.
DTYPES = {
    **{f"F{bits}": (f"float{bits}", bits // 8) for bits in (16, 32, 64)},
    **{f"I{bits}": (f"int{bits}", bits // 8) for bits in (8, 16, 32, 64)},
    **{f"U{bits}": (f"uint{bits}", bits // 8) for bits in (8, 16, 32, 64)},
    **{"BF16": ("bfloat16", 2), "BOOL": ("bool", 1), "C64": ("complex64", 8), "F8_E8M0": ("float8_e8m0fnu", 1)},
    **{"F8_E4M3": ("float8_e4m3fn", 1), "F8_E4M3FNUZ": ("float8_e4m3fnuz", 1)},
    **{"F8_E5M2": ("float8_e5m2", 1), "F8_E5M2FNUZ": ("float8_e5m2fnuz", 1)},
}


@dataclass(frozen=True)
class Place:
    """Where one tensor lies in a safetensors file."""

    dtype: str
    shape: tuple[int, ...]
    start: int
    size: int


@dataclass(frozen=True)
class Header:
    places: dict[str, Place]
    writer: str | None  # such as "pt" or "mlx"


def read_header(path: Path) -> Header:
    length, size = int.from_bytes(first_bytes(path), "little"), path.stat().st_size
    if length > min(size - 8, HEADER_BYTES):
        raise damaged(path, "its header is incomplete")
    with path.open("rb") as stream:
        stream.seek(8)
        try:
            listed = json.loads(stream.read(length))
            writer = (listed.pop("__metadata__", None) or {}).get("format")
            places = {name: _place(path, name, entry, 8 + length) for name, entry in listed.items()}
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            raise damaged(path, "its header cannot be read") from None
    end = 8 + length
    for name, place in sorted(places.items(), key=lambda item: (item[1].start, item[1].size)):
        if place.start != end:
            raise damaged(path, f"its header does not put {name} where the tensor before it ends")
        end += place.size
    if size != end:
        raise damaged(path, f"it has {size:,} bytes where its header promises {end:,}")
    return Header(places, writer)


def first_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as stream:
            start = stream.read(8)
    except OSError as error:
        raise UserError(f"{path.name} cannot be read: {error.strerror}.") from None
    if start == b"version ":
        raise Damaged(f"{path.name} is a Git LFS pointer, not the weights. Run `git lfs pull` in its folder.")
    return start


def _place(path: Path, name: str, listed: dict[str, Any], data_start: int) -> Place:
    shape, (start, end) = tuple(listed["shape"]), listed["data_offsets"]
    if len(shape) > 64 or not all(type(number) is int and 0 <= number < 2**63 for number in (*shape, start, end)):
        raise ValueError
    if listed["dtype"] not in DTYPES:
        raise UserError(f"{path.name} stores {name} as {listed['dtype']}, a type that is not read here. Convert it.")
    dtype, width = DTYPES[listed["dtype"]]
    if math.prod(shape) * width != end - start:
        raise damaged(
            path, f"its header gives {name} the shape {list(shape)}, which does not fill {end - start:,} bytes"
        )
    return Place(dtype, shape, data_start + start, end - start)
