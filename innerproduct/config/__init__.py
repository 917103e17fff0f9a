"""What the user asks for: typed YAML, its schema, the settings, and the steps that exist."""
