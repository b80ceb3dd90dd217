"""The parts of an egs directory that are rebuilt separately, and the receipts that vouch for them.

Snakemake's metadata cannot be trusted with this: it may be deleted, and it knows nothing of
truncated files. A task is fresh if its receipt has its digest and the sizes of its files.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from egsflow.corpus.pipes import cached_outputs
from egsflow.digests import digest_of, file_checksum
from egsflow.egs_dir import layout
from egsflow.egs_dir.allocate import allocation_files
from egsflow.egs_dir.lists import info_values, list_files
from egsflow.errors import EgsflowError
from egsflow.files import read_json, size_of, sync_directory, write_json
from egsflow.plan.sets import TRAIN_SUBSET, VALID
from egsflow.plan.store import Archive, Plan

SPLIT_LISTS = "split_lists"
ALLOCATE_RANGES = "allocate_ranges"
SHUFFLE = "shuffle"
DRAW_REPORT = "draw_report"
CACHE_PIPES = "cache_pipes"
MERGE_SCP = "merge_scp"

# In the order of writing. A trainer takes the last two to mean that the directory is ready.
READY_FILES = [
    TRAIN_SUBSET.merged_scp,
    layout.COMBINE_SCP,
    layout.MANIFEST,
    VALID.merged_scp,
    layout.NUM_ARCHIVES,
]


@dataclass(frozen=True)
class Task:
    name: str
    digest: str
    files: list[str]


def archive_task(plan: Plan, archive: Archive) -> Task:
    settings = plan.settings
    coding = [settings.compress, settings.compress and settings.requantize]
    # The scp names the directory, so a moved archive is outdated.
    digest = digest_of(archive.chunks_digest, coding, plan.feat_dim, plan.num_labels, plan.egs_dir)
    return Task(archive.name, digest, [archive.ark, archive.scp])


def plan_tasks(plan: Plan) -> dict[str, Task]:
    chunks = digest_of([archive.chunks_digest for archive in plan.archives])
    lists = digest_of(plan.corpus_digest, info_values(plan), chunks)
    tasks = [
        Task(SPLIT_LISTS, lists, list_files(plan)),
        Task(
            ALLOCATE_RANGES,
            digest_of(chunks, plan.num_labels, plan.egs_dir),
            allocation_files(plan),
        ),
        Task(SHUFFLE, chunks, [archive.order for archive in plan.archives]),
        Task(DRAW_REPORT, digest_of(lists, plan.key), [layout.REPORT_PARTS]),
    ]
    if plan.num_pipes:
        tasks.append(Task(CACHE_PIPES, plan.features_digest, []))
    if not plan.settings.virtual:
        tasks += [archive_task(plan, archive) for archive in plan.archives]
    final_files = [layout.REPORT, *([layout.MANIFEST] if plan.settings.virtual else READY_FILES)]
    tasks.append(Task(MERGE_SCP, digest_of(plan.key, [task.digest for task in tasks]), final_files))
    return {task.name: task for task in tasks}


def receipt_name(task_name: str) -> str:
    return f"{layout.STATE}/receipts/{task_name}.json"


def describe_file(path: Path, checksum: str | None = None) -> dict[str, Any]:
    return {"size": size_of(path), "checksum": checksum or file_checksum(path)}


def write_receipt(task: Task, egs_dir: Path, checksums: dict[str, str], **notes: object) -> None:
    """`checksums` holds those that are known already."""
    files = {name: describe_file(egs_dir / name, checksums.get(name)) for name in task.files}
    for directory in {(egs_dir / name).parent for name in task.files}:
        sync_directory(directory)
    write_json(egs_dir / receipt_name(task.name), {"digest": task.digest, "files": files, **notes})


def read_receipt(task_name: str, egs_dir: Path) -> dict[str, Any]:
    """Empty if there is none that can be read."""
    try:
        receipt = read_json(egs_dir / receipt_name(task_name))
    except (EgsflowError, FileNotFoundError):
        return {}
    return receipt if isinstance(receipt, dict) else {}


def is_fresh(task: Task, egs_dir: Path) -> bool:
    receipt = read_receipt(task.name, egs_dir)
    files = receipt.get("files", {})
    return receipt.get("digest") == task.digest and all(
        name in files and files[name]["size"] == size_of(f"{egs_dir}/{name}") for name in task.files
    )


def stale_tasks(plan: Plan, tasks: dict[str, Task], egs_dir: Path) -> list[str]:
    stale = {name for name, task in tasks.items() if not is_fresh(task, egs_dir)}
    if plan.num_pipes and len(cached_outputs(egs_dir / layout.PIPE_CACHE)) != plan.num_pipes:
        stale.add(CACHE_PIPES)
    return [name for name in tasks if name in stale or (stale and name == MERGE_SCP)]
