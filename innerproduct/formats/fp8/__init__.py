"""8-bit floats."""
