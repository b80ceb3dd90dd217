"""The merge_scp step: the files that declare an egs directory finished."""

from pathlib import Path
from typing import Any

from egsflow.archives import tasks
from egsflow.archives.manifest import write_manifest
from egsflow.digests import new_checksum
from egsflow.errors import EgsflowError
from egsflow.files import write_bytes, write_symlink
from egsflow.plan import layout
from egsflow.plan.model import Plan


def merge_scp(plan: Plan, egs_dir: Path) -> None:
    files = {name: tasks.describe_file(egs_dir / name) for name in (layout.PLAN, layout.CORPUS)}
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
        for archive_set in (layout.TRAIN_SUBSET, layout.VALID)
    }
    contents[layout.COMBINE_SCP] = contents[layout.TRAIN_SUBSET.merged_scp]
    contents[layout.NUM_ARCHIVES] = b"%d\n" % len(plan.archives_of(layout.TRAIN))
    files |= {name: _describe(content) for name, content in contents.items()}
    for name in tasks.READY_FILES:
        if name == layout.MANIFEST:
            write_manifest(plan, files, egs_dir)
        elif name == layout.COMBINE_SCP:
            write_symlink(egs_dir / name, layout.TRAIN_SUBSET.merged_scp)
        else:
            write_bytes(egs_dir / name, contents[name])


def _describe(content: bytes) -> dict[str, Any]:
    return {"size": len(content), "checksum": new_checksum(content).hexdigest()}
