# Needs the `sge` extra. docs/clusters.md shows how to add a queue or your site's memory flag.
executor: cluster-generic
cluster-generic-submit-cmd: >-
  mkdir -p log/sge && qsub -terse -cwd -V -j y -o log/sge -S /bin/bash
  -l mem_free={resources.mem_mb}M,h_rt=0:{resources.runtime}:0
cluster-generic-cancel-cmd: qdel
# A job that has left the queue counts as a success here, because many sites have no qacct.
# If it was killed, its outputs are missing, and Snakemake retries it.
cluster-generic-status-cmd: >-
  sh -c 'queue=$(qstat) || exec echo running;
  case $(echo "$queue" | awk -v id="$1" "\$1 == id {print \$5}") in
  "") echo success;; E*) qdel "$1" >&2; echo failed;; *) echo running;; esac' status
# The most dumps or shards at once. The egsflow commands replace it with their --nj.
resources: [dumps=6]
# Only an upper bound.
jobs: 500
local-cores: 2
# More threads need a parallel environment, whose name differs from site to site.
max-threads: 1
# Each retry asks for twice the memory and time.
retries: 2
latency-wait: 60
