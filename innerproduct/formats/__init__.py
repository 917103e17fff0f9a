"""From a checkpoint's files to named tensors. Each format is a folder, and registry.py lists them.

A format's header.py detects and validates it, and imports no torch. Its reader.py gives the values.
There are two kinds of format:

- a kind of file, as in gguf/, has a `Container` (container.py) and its `Weights` (protocol.py);
- a way to quantise a transformers checkpoint, as in awq/, has a `QuantMethod` (quant_method.py) and its `QuantMatrix`
  (quant_matrix.py).
"""
