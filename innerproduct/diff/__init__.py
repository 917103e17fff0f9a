"""Two checkpoints in, a Comparison out. comparison.py gives the order of the work."""
