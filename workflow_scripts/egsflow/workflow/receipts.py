"""Receipts vouch for a task's files.

Snakemake's metadata cannot be trusted with this: it may be deleted, and it knows nothing of
truncated files.
"""

import resource
import time
from pathlib import Path

from egsflow.egs_dir.layout import STATE
from egsflow.errors import EgsflowError
from egsflow.files import describe_file, read_json, size_of, sync_directory, write_json
from egsflow.workflow.stage import Receipt, Stage, Task

RECEIPTS = f"{STATE}/receipts"


def write_receipt(name: str, directory: Path, receipt: Receipt) -> None:
    write_json(directory / RECEIPTS / f"{name}.json", receipt)


def read_receipt(name: str, directory: Path) -> Receipt:
    """Empty if there is none that can be read."""
    try:
        receipt = read_json(directory / RECEIPTS / f"{name}.json")
    except (EgsflowError, FileNotFoundError):
        return {}
    return receipt if isinstance(receipt, dict) else {}


def vouches(receipt: Receipt, task: Task, directory: Path, written_in: Path | None = None) -> bool:
    files = receipt.get("files", {})
    return receipt.get("digest") == task.digest(written_in or directory) and all(
        name in files and files[name]["size"] == size_of(f"{directory}/{name}")
        for name in task.files
    )


def perform(task: Task, directory: Path, threads: int) -> Receipt:
    started = time.monotonic()
    notes = dict(task.work(threads) or {})
    known = notes.pop("checksums", {})
    files = {name: describe_file(directory / name, known.get(name)) for name in task.files}
    for folder in {(directory / name).parent for name in task.files}:
        sync_directory(folder)
    usage = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    receipt = notes | {
        "digest": task.digest(directory),
        "files": files,
        "seconds": round(time.monotonic() - started, 2),
        "peak_mb": round(max(each.ru_maxrss for each in usage) * 1024 / 1e6),
    }
    write_receipt(task.name, directory, receipt)
    return receipt


def earlier_receipts(stage: Stage) -> dict[str, Receipt]:
    """For the last task: those of all the others."""
    receipts = {name: read_receipt(name, stage.directory) for name in list(stage.tasks)[:-1]}
    for name, receipt in receipts.items():
        if not vouches(receipt, stage.tasks[name], stage.directory):
            raise EgsflowError(f"the files of {name} changed during the run; run it again")
    return receipts
