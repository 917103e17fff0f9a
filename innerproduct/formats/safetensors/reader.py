"""Safetensors and .bin files, read one tensor at a time."""

import zipfile
from pathlib import Path

import torch
from torch import Tensor

from innerproduct.base.errors import describe
from innerproduct.formats.errors import damaged
from innerproduct.formats.protocol import ALL, Stored, Weights, cut
from innerproduct.formats.safetensors.binary import Place, read_header
from innerproduct.formats.tensor_names import unwrapped
from innerproduct.text import dtype_name

# Pages of a mapped file count as the process's memory, so a .bin file is mapped anew after this much was read.
MAPPED_BYTES = 2**26


class PlainWeights(Weights):
    """Under their stored names, less what a wrapper such as torch.compile's added."""

    def __init__(self, files: list[Path]) -> None:
        self._places: dict[str, Place] = {}
        self._pickled: dict[Path, dict[str, Tensor]] = {}
        self._mapped = 0
        found: dict[str, tuple[Path, Stored]] = {}
        for file in files:
            if file.suffix == ".safetensors":
                self._places |= (places := read_header(file).places)
                own = {name: Stored(place.shape, place.dtype, place.size) for name, place in places.items()}
            else:
                held = self._pickled.setdefault(file, _unpickle(file))
                own = {
                    key: Stored(tuple(held[key].shape), dtype_name(held[key].dtype), held[key].nbytes) for key in held
                }
            found |= {name: (file, stored) for name, stored in own.items()}
        self._keys = unwrapped(found)
        self.files = {name: found[key][0] for name, key in self._keys.items()}
        self.tensors = {name: found[key][1] for name, key in self._keys.items()}

    def read(self, name: str, rows: slice = ALL) -> Tensor:
        file, key = self.files[name], self._keys[name]
        if file.suffix != ".safetensors":
            return self._read_pickled(file, key, rows)
        # Not safe_open: mapping fails for a file larger than memory, and its other way gives unaligned values.
        place = self._places[key]
        start, size, shape = place.start, place.size, place.shape
        if rows != ALL:
            wanted, row = range(shape[0])[rows], size // max(shape[0], 1)
            start, size, shape = start + wanted.start * row, len(wanted) * row, (len(wanted), *shape[1:])
        values = torch.empty(size, dtype=torch.uint8, device="cpu")
        with file.open("rb") as stream:
            stream.seek(start)
            if stream.readinto(values.numpy().data) != size:
                raise damaged(file, f"it ends within {name}")
        return values.view(getattr(torch, place.dtype)).view(shape)

    def _read_pickled(self, file: Path, key: str, rows: slice) -> Tensor:
        if key not in self._pickled.get(file, ()):
            self._pickled.pop(file, None)
            self._pickled[file] = _unpickle(file)
        held = self._pickled[file]
        values = cut((held.pop(key) if rows == ALL else held[key]).detach(), rows).clone()
        self._mapped += values.nbytes
        if self._mapped > MAPPED_BYTES:
            # A file in the format from before zip cannot be mapped, and is slow to read again.
            self._pickled = {path: held for path, held in self._pickled.items() if not zipfile.is_zipfile(path)}
            self._mapped = 0
        return values


def _unpickle(file: Path) -> dict[str, Tensor]:
    try:
        state = torch.load(file, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(file))
        return {name: value for name, value in state.items() if isinstance(value, Tensor)}
    except Exception as error:
        raise damaged(file, f"its weights do not load as plain tensors ({describe(error)})") from None
