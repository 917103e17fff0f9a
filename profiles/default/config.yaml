scheduler: greedy
quiet: [host]

# An output's name is its cache key, which already covers code, inputs and library versions.
rerun-triggers: [mtime]

# After a kill, the plain command goes on. The workflow's own lock dies with its process, unlike Snakemake's.
rerun-incomplete: true
nolock: true
