# Jobs share one process, so a run imports torch once and loads each model once.
force-use-threads: true
scheduler: greedy
resources:
  - loaded_models=1

# An output's name is its cache key, which already covers code, inputs and library versions.
rerun-triggers: [mtime]

# After a kill, the plain command goes on. The workflow's own lock dies with its process, unlike Snakemake's.
rerun-incomplete: true
nolock: true
