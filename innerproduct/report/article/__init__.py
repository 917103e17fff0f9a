"""The author's own article as the report. Jinja fills it, Pandoc parses it, and the report's writers draw it."""
