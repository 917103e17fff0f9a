"""From a checkpoint's files to named tensors. Each format is a folder, and registry.py lists them.

A format's header.py detects and validates it, and imports no torch. Its reader.py gives the values.
"""
