"""Quantised safetensors, read as the plain matrices that they stand for."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property

import torch
from torch import Tensor

from innerproduct.base.errors import UserError, listing
from innerproduct.formats.container import Checkpoint
from innerproduct.formats.errors import BrokenMatrix
from innerproduct.formats.protocol import ALL, Blocks, Contradiction, Stored, Weights, cut
from innerproduct.formats.quant_matrix import WIDE_FLOATS, Misfit
from innerproduct.formats.quant_method import QuantMethod
from innerproduct.formats.safetensors.reader import PlainWeights
from innerproduct.formats.skeleton import is_in_out, layer_named, skeleton_of

FOR_RUNTIMES = re.compile(r"\.(input|output|activation|q|k|v|kv|prob)_((global_)?scale(_ub)?|zero_point)$")
STRAY_PART = re.compile(r"[._](qzeros|g_idx|absmax|SCB|weight_(global_)?scale(_2)?|scale_inv|proj_scales|biases)$")


class QuantisedWeights(Weights):
    def __init__(self, stored: PlainWeights, method: QuantMethod, checkpoint: Checkpoint) -> None:
        self._stored, self._method, self._skeleton = stored, method, skeleton_of(checkpoint)
        with self._naming_the_file():
            kinds = method.matrices()
            found = [
                kind(stored, method, name) for name in stored.tensors for kind in kinds if kind.begins(name, stored)
            ]
            claimed, own = {part for matrix in found for part in matrix.parts}, self._skeleton.state_dict()
            rest = {name: plain for name, plain in stored.tensors.items() if name not in claimed}
            self.runtime_tensors = {name: rest[name] for name in rest if FOR_RUNTIMES.search(name) and name not in own}
            tensors = {name: plain for name, plain in rest.items() if name not in self.runtime_tensors}
            for name, plain in tensors.items():
                _check_plain(name, plain)
        if not found and method.quantises_weights:
            raise UserError(
                f"config.json says that it is quantised ({method.names[0]}), but no tensor of "
                f"{listing(checkpoint.files, 2)} is stored that way. If the weights are plain numbers, take "
                "quantization_config out of config.json."
            )
        self._matrices = {matrix.name: matrix for matrix in found}
        self._turned = {matrix.name for matrix in found if matrix.out_in and is_in_out(self._skeleton, matrix.layer)}
        for matrix in found:
            shape, grid = matrix.shape, matrix.grid
            if matrix.name in self._turned:
                shape, grid = shape[::-1], replace(grid, tile=grid.tile[::-1])
            size = sum(stored.tensors[part].size for part in matrix.parts)
            tensors[matrix.name] = Stored(shape, matrix.format, size, grid)
            # AutoGPTQ gives every layer a bias of zeros.
            bias, layer = f"{matrix.layer}.bias", layer_named(self._skeleton, matrix.layer)
            if getattr(layer, "bias", 0) is None and bias in tensors and not stored.read(bias).any():
                del tensors[bias]
        self.tensors = tensors

    def read(self, name: str, rows: slice = ALL) -> Tensor:
        if name not in self._matrices:
            return self._stored.read(name, rows)
        matrix, turned = self._matrices[name], name in self._turned
        start, stop, _ = (ALL if turned else rows).indices(matrix.shape[0])
        with self._naming_the_file():
            values = matrix.values(slice(start, stop)) if start < stop else torch.empty(0, *matrix.shape[1:])
        return (cut(values.T, rows) if turned else values).contiguous()

    def blocks(self, name: str, output: int) -> Blocks | None:
        with self._naming_the_file():
            return self._matrices[name].blocks(output) if name in self._matrices else None

    @cached_property
    def contradictions(self) -> list[Contradiction]:
        with self._naming_the_file():
            return list(self._contradictions())

    def _contradictions(self) -> Iterator[Contradiction]:
        own_names = {module: name for name, module in self._skeleton.named_modules()}
        for name in self.tensors:
            layer, _, leaf = name.rpartition(".")
            if matrix := self._matrices.get(name):
                skipped = ["is quantised, where the config lists it as left out"] * self._method.skips(layer)
                yield from (Contradiction(name, f"{layer} {how}") for how in [*skipped, *matrix.contradictions()])
                continue
            module = layer_named(self._skeleton, layer) if leaf == "weight" else None
            if module is not None and self._method.requires([layer, own_names[module]], module):
                yield Contradiction(name, f"{layer} is not quantised, and the config does not list it as left out")
        for name in self.runtime_tensors:
            if name.endswith("scale") and not ((scales := self.read(name).float()).isfinite() & (scales > 0)).all():
                yield Contradiction(name, f"{name} is not a positive number, and a runtime divides by it")

    @contextmanager
    def _naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except Misfit as error:
            raise BrokenMatrix(
                f"{self._stored.files[error.part].name} cannot be read as {self._method.names[0]}: {error}. "
                "Copy or quantise it again, or use the unquantised checkpoint.",
                tensor=_weight_of(error.part),
                how=str(error),
                lacks_part=error.lacks_part,
            ) from None


def _weight_of(part: str) -> str:
    """The name of the matrix that a stored part belongs to."""
    if stack := re.fullmatch(r"(.*_proj)(_blocks|_scales|_scale_inv|)", part):
        return stack[1]
    return f"{part.partition('.weight')[0] if '.weight' in part else part.rpartition('.')[0]}.weight"


def _check_plain(name: str, plain: Stored) -> None:
    """Codes that pass for weights, or a scale that is passed over, would give other numbers and no error."""
    if name.endswith(".scales") and len(plain.shape) == 1:
        raise Misfit(name, "scales an activation function's output, as AWQ does in a few families")
    is_weight = name.endswith((".weight", "_proj")) or plain.format.startswith("float8")
    if STRAY_PART.search(name) or (is_weight and plain.format not in WIDE_FLOATS):
        raise Misfit(name, f"({plain.format}) lacks the other parts of a quantised matrix", lacks_part=True)
