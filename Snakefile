# A Kaldi data directory in, a training-ready egs directory out:
#
#   store_corpus, store_plan -> split_lists, allocate_ranges, shuffle -> dump_archive -> merge_scp
#
# The diagnostic archives and the report have a job each, beside the dumps. Paths in the rules,
# and targets, are relative to the egs directory; docs/egs-directory.md lists them.
import sys
from pathlib import Path

ROOT = Path(str(workflow.current_basedir))
sys.path.insert(0, str(ROOT / "workflow_scripts"))

from egsflow.workflow.for_rules import RunForRules, readable


configfile: readable(ROOT / "config.yaml")


# Plans, so that a dry run lists every job, and tells Snakemake which files are stale.
RUN = RunForRules(workflow, config)


include: "rules/plan.smk"
include: "rules/dump.smk"
include: "rules/finish.smk"


rule all:
    default_target: True
    input:
        rules.merge_scp.output,
