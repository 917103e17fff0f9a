"""What every other folder uses: errors, files, tables, limits and paths."""
