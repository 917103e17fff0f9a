"""A checkpoint's tensors, read from its files one at a time."""

import zipfile
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import load_file
from torch import Tensor

from innerproduct.text import dtype_name
from innerproduct.weights.protocol import Stored


class PlainWeights:
    def __init__(self, files: list[Path]) -> None:
        self._pickled: tuple[Path, dict[str, Tensor]] | None = None
        self.files: dict[str, Path] = {}
        self.tensors: dict[str, Stored] = {}
        for file in files:
            tensors = load_file(file) if file.suffix == ".safetensors" else self._unpickled(file)  # mapped, not read
            self.tensors |= {
                name: Stored(tuple(one.shape), dtype_name(one.dtype), one.nbytes) for name, one in tensors.items()
            }
            self.files |= dict.fromkeys(tensors, file)

    def blocks(self, name: str, output: int) -> None:
        return None

    def read(self, name: str) -> Tensor:
        file = self.files[name]
        if file.suffix != ".safetensors":
            return self._unpickled(file)[name]
        # Opened anew each time, so that the pages of tensors already compared are given back.
        with safe_open(file, "pt") as opened:
            return opened.get_tensor(name)

    def _unpickled(self, file: Path) -> dict[str, Tensor]:
        if self._pickled is None or self._pickled[0] != file:
            self._pickled = None
            state = torch.load(file, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(file))
            self._pickled = (file, {name: value for name, value in state.items() if isinstance(value, Tensor)})
        return self._pickled[1]


def align(reference: list[str], other: list[str]) -> dict[str, str]:
    """For each name in `other`, the reference's name for it. One checkpoint may add a prefix such as "transformer."."""
    known = set(reference)
    choices = [{name: name for name in other}]
    for prefix in sorted({name.partition(".")[0] + "." for name in reference + other}):
        choices.append({name: name if name in known else prefix + name for name in other})
        choices.append({name: name if name in known else name.removeprefix(prefix) for name in other})
    best = max(choices, key=lambda choice: len(known.intersection(choice.values())))
    return {name: renamed if renamed in known else name for name, renamed in best.items()}
