"""Turn the config's model entries into files on disk, without importing torch."""
