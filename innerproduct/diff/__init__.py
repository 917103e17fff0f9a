"""Compare a checkpoint with its reference: align, diff each tensor, detect, undo and measure, decide, and word it."""
