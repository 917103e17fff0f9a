"""Pack results with all that made them, and check such an archive."""
