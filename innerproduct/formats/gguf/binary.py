"""One file's header. The gguf package's reader takes seconds over a vocabulary, and believes any size it is told."""

import math
import mmap
import struct
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from innerproduct.base import limits
from innerproduct.base.errors import UserError
from innerproduct.formats.errors import Damaged, damaged

# By GGUF's number for a value's type.
SCALARS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
STRING, LIST = 8, 9
LENGTH = struct.Struct("<Q")
HEADER_BYTES = 200_000_000
LIST_ITEMS = 4_000_000  # in all; the largest vocabularies take one million
PLAIN = {"F32": "float32", "F16": "float16", "BF16": "bfloat16", "F64": "float64"}


@dataclass(frozen=True)
class Placed:
    """Where a tensor lies."""

    path: Path
    start: int
    size: int  # in bytes
    shape: tuple[int, ...]  # outermost first, as in PyTorch
    type: str


def read_header(path: Path) -> tuple[dict[str, Any], dict[str, Placed]]:
    """The metadata and the tensors."""
    try:
        with path.open("rb") as stream:
            _check_start(path, stream.read(8))
            with mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
                return _Cursor(path, data).header()
    except OSError as error:
        raise UserError(f"{path.name} cannot be read: {error.strerror}. Check the path.") from None


def read_start(path: Path, start: bytes) -> dict[str, Any]:
    """As much of the metadata as a file's first bytes hold."""
    _check_start(path, start[:8])
    cursor, metadata = _Cursor(path, start), {}
    with suppress(Damaged):
        for _ in range(cursor.numbers("Q", 2)[1]):
            [key] = cursor.texts(1)
            metadata[key] = cursor.value()
    return metadata


def _check_start(path: Path, start: bytes) -> None:
    if start == b"version ":
        raise UserError(f"{path.name} is a Git LFS pointer, not the model. Run `git lfs pull` in its folder.")
    if not b"GGUF".startswith(start[:4]):
        raise UserError(f"{path.name} is not a GGUF file: it does not begin with those four letters. Check the path.")
    if len(start) < 8:
        raise damaged(path, "its header is incomplete")
    if int.from_bytes(start[4:], "big") in (2, 3):
        raise UserError(f"{path.name} is big-endian, which is not read. Turn it round with gguf-convert-endian.")
    if (version := int.from_bytes(start[4:], "little")) not in (2, 3):
        raise UserError(f"{path.name} is in version {version} of GGUF; 2 and 3 are read. Convert the model again.")


class _Cursor:
    def __init__(self, path: Path, data: mmap.mmap | bytes) -> None:
        self.path, self.data = path, data
        self.at, self.end = 8, min(len(data), HEADER_BYTES)
        self.items_left = LIST_ITEMS

    def header(self) -> tuple[dict[str, Any], dict[str, Placed]]:
        tensors, keys = self.count("tensors", limits.MODULES), self.count("settings", limits.MODULES)
        metadata = self.named([(self.texts(1)[0], self.value()) for _ in range(keys)])
        entries = self.named([(self.texts(1)[0], self.entry()) for _ in range(tensors)])
        alignment = metadata.get("general.alignment", 32)
        if type(alignment) is not int or alignment < 1 or alignment.bit_count() != 1:
            raise damaged(self.path, "its general.alignment is not a power of two")
        first = end = self.at + -self.at % alignment
        placed = {}
        for name, (shape, number, offset) in sorted(entries.items(), key=lambda entry: entry[1][2]):
            if first + offset != end + -end % alignment:
                raise damaged(self.path, f"its tensor {name!r:.80} does not start where the one before it ends")
            kind, size = self.type_and_size(name, shape, number)
            placed[name] = Placed(self.path, first + offset, size, shape, kind)
            end = first + offset + size
        if placed and end > len(self.data):
            raise damaged(self.path, f"it has {len(self.data):,} bytes where its header promises {end:,}")
        return metadata, placed

    def entry(self) -> tuple[tuple[int, ...], int, int]:
        [axes] = self.numbers("I")
        if not 1 <= axes <= 4:
            raise damaged(self.path, f"its header claims a tensor with {axes:,} axes")
        return self.numbers("Q", axes)[::-1], self.numbers("I")[0], self.numbers("Q")[0]

    def type_and_size(self, name: str, shape: tuple[int, ...], number: int) -> tuple[str, int]:
        import gguf  # with numpy, which a run without such files plans without

        kind = next((kind for kind in gguf.GGML_QUANT_SIZES if kind == number), None)
        if kind is None or not (kind.name in PLAIN or hasattr(gguf.quants, kind.name)):
            raise UserError(
                f"{self.path.name} stores {name!r:.80} as type {number if kind is None else kind.name}, which the gguf "
                "package cannot turn into weights. Upgrade that package, or quantise the model to another type."
            )
        length, size = gguf.GGML_QUANT_SIZES[kind]
        if shape[-1] % length or 0 in shape:
            raise damaged(self.path, f"its tensor {name!r:.80} has shape {list(shape)}, which {kind.name} cannot hold")
        return kind.name, math.prod(shape) // length * size

    def named(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for name, value in pairs:
            if name in found:
                raise damaged(self.path, f"it holds {name!r:.80} twice")
            found[name] = value
        return found

    def value(self) -> Any:
        [kind] = self.numbers("I")
        if kind != LIST:
            return self.values(kind, 1)[0]
        [kind] = self.numbers("I")
        count = self.count("items in a list", self.items_left)
        self.items_left -= count
        return self.values(kind, count)

    def values(self, kind: int, count: int) -> list[Any]:
        if kind == STRING:
            return self.texts(count)
        if kind not in SCALARS:
            raise damaged(self.path, f"its header has a value of type {kind:,}, which llama.cpp does not read")
        return list(self.numbers(SCALARS[kind], count))

    def count(self, what: str, most: int) -> int:
        [count] = self.numbers("Q")
        if count > most:
            raise damaged(self.path, f"its header claims {count:,} {what}")
        return count

    def numbers(self, code: str, count: int = 1) -> tuple[Any, ...]:
        layout = f"<{count}{code}"
        start, self.at = self.at, self.at + struct.calcsize(layout)
        if self.at > self.end:
            raise self.overrun()
        return struct.unpack_from(layout, self.data, start)

    def texts(self, count: int) -> list[str]:
        data, at, end, texts = self.data, self.at, self.end, []  # locals, for some 100,000 turns
        for _ in range(count):
            start = at + 8
            if start > end or (at := start + LENGTH.unpack_from(data, at)[0]) > end:
                raise self.overrun()
            texts.append(data[start:at].decode(errors="backslashreplace"))
        self.at = at
        return texts

    def overrun(self) -> UserError:
        limit = "the end of the file" if self.end < HEADER_BYTES else f"the limit of {HEADER_BYTES:,} bytes"
        return damaged(self.path, f"its header runs past {limit}")
