"""AWQ, as AutoAWQ writes it."""
