"""The merge_scp step: the files that declare an egs directory finished."""

from pathlib import Path
from typing import Any

from egsflow.egs_dir import layout
from egsflow.egs_dir.manifest import write_manifest
from egsflow.plan.sets import TRAIN, TRAIN_SUBSET, VALID
from egsflow.plan.store import Plan
from egsflow.store.files import describe_content, write_bytes, write_symlink
from egsflow.store.layout import MANIFEST


def merge_scp(plan: Plan, files: dict[str, Any], egs_dir: Path) -> None:
    """`files` has the size and checksum of all that the other steps wrote."""
    if plan.settings.virtual:
        write_manifest(plan, files, egs_dir)
        return

    contents = {
        archive_set.merged_scp: b"".join(
            (egs_dir / archive.scp).read_bytes() for archive in plan.archives_of(archive_set)
        )
        for archive_set in (TRAIN_SUBSET, VALID)
    }
    contents[layout.COMBINE_SCP] = contents[TRAIN_SUBSET.merged_scp]
    contents[layout.NUM_ARCHIVES] = b"%d\n" % len(plan.archives_of(TRAIN))
    files |= {name: describe_content(content) for name, content in contents.items()}
    for name in layout.READY_FILES:
        if name == MANIFEST:
            write_manifest(plan, files, egs_dir)
        elif name == layout.COMBINE_SCP:
            write_symlink(egs_dir / name, TRAIN_SUBSET.merged_scp)
        else:
            write_bytes(egs_dir / name, contents[name])
