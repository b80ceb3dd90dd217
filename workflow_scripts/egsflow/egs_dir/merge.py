"""The merge_scp step: the files that declare an egs directory finished."""

from pathlib import Path

from egsflow.egs_dir import layout
from egsflow.egs_dir.manifest import manifest_header
from egsflow.plan.sets import TRAIN, TRAIN_SUBSET, VALID, ArchiveSet
from egsflow.plan.store import Plan
from egsflow.store.files import write_symlink
from egsflow.store.layout import EGS_DIRECTORY
from egsflow.store.manifests import Listed, finish_directory, write_listed


def merge_scp(plan: Plan, files: Listed, egs_dir: Path) -> None:
    """`files` are all that the other steps wrote."""

    def merged(archive_set: ArchiveSet) -> bytes:
        return b"".join((egs_dir / each.scp).read_bytes() for each in plan.archives_of(archive_set))

    ready = {}
    if not plan.settings.virtual:
        subset_scp = TRAIN_SUBSET.merged_scp
        files |= write_listed(egs_dir, [(subset_scp, merged(TRAIN_SUBSET))])
        write_symlink(egs_dir / layout.COMBINE_SCP, subset_scp)
        files[layout.COMBINE_SCP] = files[subset_scp]
        ready[VALID.merged_scp] = merged(VALID)
        ready[layout.NUM_ARCHIVES] = b"%d\n" % len(plan.archives_of(TRAIN))
    finish_directory(egs_dir, EGS_DIRECTORY, manifest_header(plan, files), files, ready)
