"""Which reader a source's files need."""

from innerproduct.base.errors import UserError
from innerproduct.formats.gguf.reader import GgufWeights
from innerproduct.formats.lora.reader import AdapterWeights
from innerproduct.formats.packed.header import check_not_packed, check_packing
from innerproduct.formats.packed.reader import PackedWeights
from innerproduct.formats.protocol import Weights
from innerproduct.formats.safetensors.reader import PlainWeights
from innerproduct.formats.wrappers import unwrapped
from innerproduct.sources.source import Source


def open_weights(source: Source) -> Weights:
    if source.fault:
        raise UserError(source.fault)
    if source.base:
        return AdapterWeights(open_weights(source.base), source)
    if source.gguf:
        return GgufWeights(source.paths)
    stored = unwrapped(PlainWeights(source.paths))
    if check_packing(source.settings):
        return PackedWeights(stored, source)
    check_not_packed(stored.tensors)
    return stored
