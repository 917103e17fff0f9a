"""Quantised safetensors, read as the plain matrices that they stand for. Each format is one file here."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from torch import Tensor

from innerproduct.base.errors import UserError, listing
from innerproduct.formats.layers import is_in_out, layer_named
from innerproduct.formats.packed import awq, bnb, fp8, gptq, mxfp4
from innerproduct.formats.packed.header import check_packing, groups_of
from innerproduct.formats.packed.matrix import WIDE_FLOATS, Matrix, Unreadable
from innerproduct.formats.protocol import Blocks, Stored, Weights
from innerproduct.formats.safetensors.header import read_header
from innerproduct.formats.skeleton import skeleton_of
from innerproduct.sources.source import Source

FORMATS: dict[str, list[type[Matrix]]] = {
    "fp8": [fp8.Fp8],
    "fbgemm_fp8": [fp8.Fp8],
    "mxfp4": [mxfp4.Mxfp4],
    "bitsandbytes": [bnb.FourBit, bnb.EightBit],
    "gptq": [gptq.Gptq],
    "awq": [awq.Awq],
}
# With these a runtime rounds activations and the KV cache.
FOR_RUNTIMES = re.compile(r"\.(input|output|activation|q|k|v|kv|prob)_((global_)?scale(_ub)?|zero_point)$")
STRAY_PART = re.compile(r"[._](qzeros|g_idx|absmax|SCB|weight_(global_)?scale(_2)?|scale_inv|proj_scales)$")


class PackedWeights:
    def __init__(self, stored: Weights, source: Source) -> None:
        self.stored, self._source = stored, source
        packing = check_packing(source.settings) or {}
        self._method, skeleton = packing["quant_method"], skeleton_of(source)
        with self._naming_the_file():
            kinds = _formats_of(self._method)
            found = [
                kind(stored, packing, name) for name in stored.tensors for kind in kinds if kind.begins(name, stored)
            ]
            self._matrices = {matrix.name: matrix for matrix in found}
            claimed, own = {part for matrix in found for part in matrix.parts}, skeleton.state_dict()
            self.tensors = {
                name: plain
                for name, plain in stored.tensors.items()
                if name not in claimed and (name in own or not FOR_RUNTIMES.search(name))
            }
            for name, plain in self.tensors.items():
                self._check_plain(name, plain)
        cache_alone = packing.get("kv_cache_scheme") and not any(group.get("weights") for group in groups_of(packing))
        if not found and not cache_alone:
            raise UserError(
                f"config.json says that it is quantised ({self._method}), but no tensor of {listing(source.files, 2)} "
                "is stored that way. If the weights are plain numbers, take quantization_config out of config.json."
            )
        self._turned = {matrix.name for matrix in found if matrix.from_layer and is_in_out(skeleton, matrix.layer)}
        for matrix in found:
            shape = matrix.shape[::-1] if matrix.name in self._turned else matrix.shape
            size = sum(stored.tensors[part].size for part in matrix.parts)
            self.tensors[matrix.name] = Stored(shape, matrix.format, size, matrix.bits)
            # AutoGPTQ gives every layer a bias of zeros.
            bias, has_none = f"{matrix.layer}.bias", getattr(layer_named(skeleton, matrix.layer), "bias", 0) is None
            if has_none and bias in self.tensors and not stored.read(bias).any():
                del self.tensors[bias]

    def read(self, name: str) -> Tensor:
        if name not in self._matrices:
            return self.stored.read(name)
        with self._naming_the_file():
            values = self._matrices[name].values()
        return (values.T if name in self._turned else values).contiguous()

    def blocks(self, name: str, output: int) -> Blocks | None:
        with self._naming_the_file():
            return self._matrices[name].blocks(output) if name in self._matrices else None

    def _check_plain(self, name: str, plain: Stored) -> None:
        """Codes that pass for weights, or a scale that is passed over, would give other numbers and no error."""
        if self._method == "awq" and name.endswith(".scales") and len(plain.shape) == 1:
            raise Unreadable(name, "scales an activation function's output, as AWQ does in a few families")
        is_weight = name.endswith((".weight", "_proj")) or plain.format.startswith("float8")
        if STRAY_PART.search(name) or (is_weight and plain.format not in WIDE_FLOATS):
            raise Unreadable(name, f"({plain.format}) lacks the other parts of a quantised matrix")

    @contextmanager
    def _naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except Unreadable as error:
            files = [Path(self._source.folder, name) for name in self._source.files]
            holding = [one.name for one in files if one.suffix == ".safetensors" and error.name in read_header(one)]
            raise UserError(
                f"{listing(holding or self._source.files, 2)} cannot be read as {self._method}: {error}. "
                "Copy or quantise it again, or use the unquantised checkpoint."
            ) from None


def _formats_of(method: str) -> list[type[Matrix]]:
    if method != "compressed-tensors":
        return FORMATS[method]
    from innerproduct.formats.packed.compressed import Compressed  # its library is an optional extra

    return [Compressed]
