"""Look inside a model by watching what it runs."""
