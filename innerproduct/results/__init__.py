"""The stored form of results: outcomes, comparisons, numbers.json and the names of its numbers."""
