# A Kaldi data directory in, a training-ready egs directory out:
#
#   split_lists, allocate_ranges, shuffle -> dump_archive (one job each) -> merge_scp
#
# The diagnostic archives and the report have a job each, beside the dumps.
# Paths in the rules are relative to the egs directory; docs/egs-directory.md lists them.
import sys
from pathlib import Path

sys.path.insert(0, str(Path(workflow.basedir, "workflow_scripts")))

from egsflow.workflow.run import Run


configfile: str(Path(workflow.basedir, "config.yaml"))


RUN = Run(workflow, config)
WIRING = RUN.wiring


workdir: RUN.workdir


rule all:
    input:
        WIRING.everything(last=True),


include: "rules/plan.smk"
include: "rules/dump.smk"
include: "rules/finish.smk"


onstart:
    RUN.begin()


onsuccess:
    RUN.succeeded()


onerror:
    RUN.failed()
