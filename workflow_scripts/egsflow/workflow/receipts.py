"""Receipts vouch for a task's files.

Snakemake's metadata cannot be trusted with this: it may be deleted, and it knows nothing of
truncated files.
"""

import resource
import time
from pathlib import Path

from egsflow.egs_dir.layout import STATE
from egsflow.errors import EgsflowError
from egsflow.files import describe_file, size_of, sync_directory
from egsflow.records import record_or_nothing, write_record
from egsflow.workflow.stage import Receipt, Stage, Task

RECEIPTS = f"{STATE}/receipts"
# NFS can hide a file that another machine has made for this long.
LATENCY_SECONDS = 60
_RELEASED_KEYS = ("digest", "files", "seconds", "peak_mb", "moved_chunks")


def receipt_path(name: str, directory: Path) -> Path:
    return directory / RECEIPTS / f"{name}.json"


def read_receipt(name: str, directory: Path) -> Receipt:
    """Empty if there is none that can be read."""
    receipt = record_or_nothing(receipt_path(name, directory), _RELEASED_KEYS)
    files = receipt.get("files")
    is_sound = isinstance(files, dict) and all(
        isinstance(each, dict) and each.keys() == {"size", "checksum"} for each in files.values()
    )
    return receipt if is_sound else {}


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
    write_record(receipt_path(task.name, directory), receipt)
    return receipt


def earlier_receipts(stage: Stage) -> dict[str, Receipt]:
    """For the last task: those of all the others."""
    deadline, receipts = time.monotonic() + LATENCY_SECONDS, {}
    for name, task in list(stage.tasks.items())[:-1]:
        while not receipt_path(name, stage.directory).exists() and time.monotonic() < deadline:
            time.sleep(0.5)
        receipts[name] = read_receipt(name, stage.directory)
        if not vouches(receipts[name], task, stage.directory):
            raise EgsflowError(f"the files of {name} changed during the run; run it again")
    return receipts
