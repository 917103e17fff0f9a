"""Which reader a source's files need."""

from pathlib import Path

from innerproduct.sources.source import Source
from innerproduct.weights.plain import PlainWeights
from innerproduct.weights.protocol import Weights


def open_weights(source: Source) -> Weights:
    return PlainWeights([Path(source.folder, name) for name in source.files])
