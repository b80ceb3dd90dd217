# Needs the `slurm` extra. docs/clusters.md shows how to add an account or a partition.
# Snakemake's own Slurm executor waits for ever for a job that has left the queue unseen,
# unless the cluster has accounting.
executor: cluster-generic
# Snakemake appends the job's script, which lists its resources. Those two may be absent.
cluster-generic-submit-cmd: |-
  mkdir -p log/slurm
  submit() (
    account=$(grep -oP '"slurm_account": \K("[^"]*"|\d+)' "$1" | tr -d '"')
    partition=$(grep -oP '"slurm_partition": \K("[^"]*"|\d+)' "$1" | tr -d '"')
    [ -z "$account" ] || export SBATCH_ACCOUNT="$account"
    [ -z "$partition" ] || export SBATCH_PARTITION="$partition"
    job=$(sbatch --parsable --export=ALL --job-name={name}.{jobid} --output=log/slurm/%j.log \
      --ntasks=1 --cpus-per-task={threads} --mem={resources.mem_mb} --time={resources.runtime} \
      "$1") || exit
    echo "$job" | cut -d ';' -f 1
  )
  submit
cluster-generic-cancel-cmd: scancel
# Unlike squeue, scontrol shows a job whatever SQUEUE_PARTITION says. A job that Slurm has
# forgotten counts as a success: if it was killed, its outputs are missing, and Snakemake retries
# it. While the controller does not answer, a job counts as running.
# Snakemake first tries each command as a path, which fails without a slash in its first 255 bytes.
cluster-generic-status-cmd: |-
  status() (
    answer=$(scontrol --all show job "$1" </dev/null 2>&1)
    case $(echo "$answer" | grep -oP 'JobState=\K\w+|Invalid job id') in
      COMPLETED | "Invalid job id") echo success ;;
      BOOT_FAIL | CANCELLED | DEADLINE | FAILED | NODE_FAIL) echo failed ;;
      OUT_OF_MEMORY | PREEMPTED | TIMEOUT) echo failed ;;
      *) echo running ;;
    esac
  )
  status
seconds-between-status-checks: 5
# The most dumps or shards at once. The egsflow commands replace it with their --nj.
resources: [dumps=6]
# Only an upper bound.
jobs: 500
local-cores: 2
# Each retry asks for twice the memory and time.
retries: 2
latency-wait: 60
