"""What the steps and the rules share. Importing this package, or planning a run, never imports torch."""
