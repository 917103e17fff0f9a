"""Which reader a source's files need."""

from innerproduct.base.errors import UserError
from innerproduct.sources.packed import check_not_packed, check_packing
from innerproduct.sources.source import Source
from innerproduct.weights.adapter import AdapterWeights
from innerproduct.weights.gguf import GgufWeights
from innerproduct.weights.packed import PackedWeights
from innerproduct.weights.plain import PlainWeights
from innerproduct.weights.protocol import Weights
from innerproduct.weights.unwrapping import unwrapped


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
