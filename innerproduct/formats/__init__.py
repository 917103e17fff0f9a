"""From a checkpoint's files to named tensors, one at a time."""
