"""Plan a run as cached jobs, and carry them out for Snakemake."""
