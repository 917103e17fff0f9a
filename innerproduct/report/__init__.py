"""Render stored results as HTML and PDF. Nothing here imports torch."""
