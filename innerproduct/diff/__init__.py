"""Compare two checkpoints: tensors, outputs, settings and numbers."""
