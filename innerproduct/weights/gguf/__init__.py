"""A GGUF file's tensors and tokenizer."""

from innerproduct.weights.gguf.tensors import GgufWeights
from innerproduct.weights.gguf.tokenizer import load_tokenizer

__all__ = ["GgufWeights", "load_tokenizer"]
