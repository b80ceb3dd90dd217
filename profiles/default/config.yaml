# Snakemake applies this profile to every run, over any --profile. So it holds only what the
# workflow relies on: no cores, jobs or resources.

# Receipts decide what is stale, not Snakemake's records.
drop-metadata: true
rerun-triggers: [mtime]
# The jobs are alike, so an optimizing scheduler only costs time.
scheduler: greedy
