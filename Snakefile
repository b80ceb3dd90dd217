# Audio in, a Kaldi data directory out; a data directory in, a training-ready egs directory out:
#
#   begin -> store_shards -> compute_shard -> write_tables
#   begin -> store_corpus, store_plan -> split_lists, allocate_ranges, shuffle -> dump_archive -> merge_scp
#
# With `packed_dir`, the audio is packed into tars there: rules/packs.smk and docs/packing.md.
#
# The egs can be planned only when the features' lengths are known. So if both are to be made,
# Snakemake starts a second time by itself. It knows the rules of one directory at a time: `-n`,
# `--dag` and targets concern the features until those are done, and the egs from then on.
#
# Paths in the rules, and targets, are relative to the directory that is being made: ask for
# egs.2.ark, not exp/egs/egs.2.ark. docs/audio.md and docs/egs-directory.md list them.
import os
import sys
from pathlib import Path

ROOT = Path(str(workflow.current_basedir))
sys.path.insert(0, str(ROOT / "workflow_scripts"))

from egsflow.workflow.snakefile.session import Session, imported_session, readable

IS_IMPORTED = ROOT.resolve() != Path(workflow.basedir).resolve()
# Snakemake 9.10 defines no `config` for a module that is given none.
config = globals().get("config", {})
OVERRIDES = dict(config)


configfile: readable(ROOT / "config.yaml")


# Plans, so that a dry run lists every job, and finds which of them are stale.
SESSION = imported_session(config, "features") if IS_IMPORTED else Session(config, OVERRIDES)
RUN = SESSION.rules

if not IS_IMPORTED:
    WORKDIR = SESSION.workdir()

    workdir: WORKDIR

    os.chdir(WORKDIR)  # Even under `snakemake --directory`.

    onsuccess:
        SESSION.succeed()

    onerror:
        SESSION.fail()


rule all:
    input:
        RUN.last_files,


include: "rules/begin.smk"
include: f"rules/{RUN.stage.name}.smk"
