# snakemake --profile profiles/slurm     (needs `pip install ".[slurm]"`; see docs/cluster.md)
executor: slurm
jobs: 20
cores: 16 # the most that one job may ask for
local-cores: 2
latency-wait: 60
default-resources:
  runtime: 5 # minutes for each step; a model's group job gets the sum of its steps'
  # slurm_partition: cpu
  # slurm_account: my-account
set-resources:
  compare:
    runtime: 240 # it reads both checkpoints, and runs them again for each fault that it tries to undo
