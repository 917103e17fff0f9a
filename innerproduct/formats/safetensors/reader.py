"""Safetensors and .bin files, read one tensor at a time."""

import zipfile
from pathlib import Path

import torch
from torch import Tensor

from innerproduct.base.errors import describe
from innerproduct.formats.protocol import Stored
from innerproduct.formats.safetensors.header import Place, damaged, read_header
from innerproduct.text import dtype_name

# Pages of a mapped file count as the process's memory, so a .bin file is mapped anew after this much was read.
MAPPED_BYTES = 2**26


class PlainWeights:
    def __init__(self, files: list[Path]) -> None:
        self.files: dict[str, Path] = {}
        self.tensors: dict[str, Stored] = {}
        self._places: dict[str, Place] = {}
        self._pickled: dict[Path, dict[str, Tensor]] = {}
        self._mapped = 0
        for file in files:
            if file.suffix == ".safetensors":
                self._places |= (places := read_header(file))
                found = {name: Stored(place.shape, place.dtype, place.size) for name, place in places.items()}
            else:
                held = self._pickled.setdefault(file, _unpickle(file)).items()
                found = {name: Stored(tuple(one.shape), dtype_name(one.dtype), one.nbytes) for name, one in held}
            self.tensors |= found
            self.files |= dict.fromkeys(found, file)

    def blocks(self, name: str, output: int) -> None:
        return None

    def read(self, name: str) -> Tensor:
        file = self.files[name]
        if file.suffix != ".safetensors":
            return self._read_pickled(file, name)
        # Not safe_open: mapping fails for a file larger than memory, and its other way gives unaligned values.
        place = self._places[name]
        values = torch.empty(place.size, dtype=torch.uint8, device="cpu")
        with file.open("rb") as stream:
            stream.seek(place.start)
            if stream.readinto(values.numpy().data) != place.size:
                raise damaged(file, f"it ends within {name}")
        return values.view(getattr(torch, place.dtype)).view(place.shape)

    def _read_pickled(self, file: Path, name: str) -> Tensor:
        if name not in self._pickled.get(file, ()):
            self._pickled.pop(file, None)
            self._pickled[file] = _unpickle(file)
        values = self._pickled[file].pop(name).detach().clone()
        self._mapped += values.nbytes
        if self._mapped > MAPPED_BYTES:
            # A file in the format from before zip cannot be mapped, and is slow to read again.
            self._pickled = {one: held for one, held in self._pickled.items() if not zipfile.is_zipfile(one)}
            self._mapped = 0
        return values


def _unpickle(file: Path) -> dict[str, Tensor]:
    try:
        state = torch.load(file, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(file))
        return {name: value for name, value in state.items() if isinstance(value, Tensor)}
    except Exception as error:
        raise damaged(file, f"its weights do not load as plain tensors ({describe(error)})") from None


def align(reference: list[str], other: list[str]) -> dict[str, str]:
    """For each name in `other`, the reference's name for it. One checkpoint may add a prefix such as "transformer."."""
    known = set(reference)
    choices = [{name: name for name in other}]
    for prefix in sorted({name.partition(".")[0] + "." for name in reference + other}):
        choices.append({name: name if name in known else prefix + name for name in other})
        choices.append({name: name if name in known else name.removeprefix(prefix) for name in other})
    best = max(choices, key=lambda choice: len(known.intersection(choice.values())))
    return {name: renamed if renamed in known else name for name, renamed in best.items()}
