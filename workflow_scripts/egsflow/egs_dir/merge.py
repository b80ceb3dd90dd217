"""The merge_scp step: the files that declare an egs directory finished."""

from pathlib import Path
from typing import Any

from egsflow.digests import new_checksum
from egsflow.egs_dir import layout, tasks
from egsflow.egs_dir.manifest import write_manifest
from egsflow.errors import EgsflowError
from egsflow.files import write_bytes, write_symlink
from egsflow.plan.sets import TRAIN, TRAIN_SUBSET, VALID
from egsflow.plan.split_corpus import CORPUS
from egsflow.plan.store import PLAN, Plan


def merge_scp(plan: Plan, egs_dir: Path) -> None:
    files = {name: tasks.describe_file(egs_dir / name) for name in (PLAN, CORPUS)}
    for task in tasks.plan_tasks(plan).values():
        if task.name not in (tasks.MERGE_SCP, tasks.DRAW_REPORT):
            if not tasks.is_fresh(task, egs_dir):
                raise EgsflowError(f"the files of {task.name} changed during the run; run it again")
            files |= tasks.read_receipt(task.name, egs_dir)["files"]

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
    files |= {name: _describe(content) for name, content in contents.items()}
    for name in tasks.READY_FILES:
        if name == layout.MANIFEST:
            write_manifest(plan, files, egs_dir)
        elif name == layout.COMBINE_SCP:
            write_symlink(egs_dir / name, TRAIN_SUBSET.merged_scp)
        else:
            write_bytes(egs_dir / name, contents[name])


def _describe(content: bytes) -> dict[str, Any]:
    return {"size": len(content), "checksum": new_checksum(content).hexdigest()}
