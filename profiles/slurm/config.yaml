# Needs the `slurm` extra. docs/clusters.md shows how to add an account or a partition.
executor: slurm
# Only an upper bound: the setting nj caps the dumps.
jobs: 500
local-cores: 2
# Each retry asks for twice the memory and time.
retries: 2
latency-wait: 60
# sacct, the default, hangs on a cluster without accounting. If a job leaves the queue between two
# looks, as with a short MinJobAge, its outputs decide.
slurm-status-command: squeue
slurm-init-seconds-before-status-checks: 5
