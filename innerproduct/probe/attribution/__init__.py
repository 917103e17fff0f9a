"""Follow the residual stream through one pass: what was added to it, by which head, and what it says on the way."""
