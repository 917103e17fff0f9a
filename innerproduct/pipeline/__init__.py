"""A run: cache keys, the plan, the workers, and publishing to results/."""
