# Audio in, a Kaldi data directory out; a data directory in, a training-ready egs directory out:
#
#   store_shards -> compute_shard -> write_tables
#   store_corpus, store_plan -> split_lists, allocate_ranges, shuffle -> dump_archive -> merge_scp
#
# The egs can be planned only when the features' lengths are known. So if both are to be made,
# Snakemake starts a second time by itself. Paths in the rules, and targets, are relative to the
# directory that is being made; docs/audio.md and docs/egs-directory.md list them.
import sys
from pathlib import Path

ROOT = Path(str(workflow.current_basedir))
sys.path.insert(0, str(ROOT / "workflow_scripts"))

from egsflow.workflow.for_rules import RunForRules, readable


configfile: readable(ROOT / "config.yaml")


# Plans, so that a dry run lists every job, and tells Snakemake which files are stale.
RUN = RunForRules(workflow, config)


rule all:
    input:
        RUN.last_files,


if "compute_shard" in RUN.stage.steps:

    include: "rules/features.smk"

else:

    include: "rules/plan.smk"
    include: "rules/dump.smk"
    include: "rules/finish.smk"
