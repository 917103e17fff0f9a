"""Which reader a source's files need."""

from pathlib import Path

from innerproduct.base.errors import UserError
from innerproduct.sources.source import Source
from innerproduct.weights.plain import PlainWeights
from innerproduct.weights.protocol import Weights
from innerproduct.weights.unwrapping import unwrapped


def open_weights(source: Source) -> Weights:
    if source.fault:
        raise UserError(source.fault)
    return unwrapped(PlainWeights([Path(source.folder, name) for name in source.files]))
