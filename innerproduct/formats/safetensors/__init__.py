"""Plain safetensors and .bin files."""
