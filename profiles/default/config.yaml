# Snakemake applies this profile to every run, over any --profile. So it holds only what the
# workflow relies on: no cores, jobs or resources.

# egsflow takes its own lock, which a killed run does not leave behind.
nolock: true
# Receipts decide what is stale, not Snakemake's records.
ignore-incomplete: true
drop-metadata: true
rerun-triggers: [mtime]
# The jobs are alike, so an optimizing scheduler only costs time.
scheduler: greedy
