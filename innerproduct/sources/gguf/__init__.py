"""GGUF files, as far as their headers tell: which files, which model, and under which names its tensors go."""

from innerproduct.sources.gguf.description import Description, describe
from innerproduct.sources.gguf.parts import parts_of

__all__ = ["Description", "describe", "parts_of"]
