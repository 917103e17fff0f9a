"""Quantised safetensors, read as the plain matrices that they stand for."""
