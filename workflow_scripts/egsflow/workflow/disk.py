"""Whether a run will fit on its disks."""

import shutil
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from egsflow.store.files import nearest_existing
from egsflow.wording import size_text
from egsflow.workflow.directory_state import DirectoryState
from egsflow.workflow.publishing import draft_files


@dataclass(frozen=True)
class DiskNeed:
    path: Path
    needed: int
    free: int
    """Counts what the run will remove first."""

    def __str__(self) -> str:
        return f"{size_text(self.needed)} needed, {size_text(self.free)} free in {self.path}"

    def shortage(self) -> str | None:
        if self.needed <= self.free:
            return None
        return (
            f"the disk of {self.path} has {size_text(self.free)} free, and the run needs "
            f"{size_text(self.needed)}; free some space or, for egs, lower num_repeats or "
            "spread the archives over other disks with storage/"
        )


def disk_needs(state: DirectoryState) -> list[DiskNeed]:
    """One for each file system that the run writes to."""
    stage = state.stage
    folders = sorted({folder for task in stage.tasks.values() for folder in task.disk} - {""})
    targets = {each: stage.linked_folders().get(each, each) for each in (*folders, "")}
    paths = {each: nearest_existing(stage.directory / path) for each, path in targets.items()}
    devices = {folder: path.stat().st_dev for folder, path in paths.items()}
    needed = Counter({devices[""]: 0})
    reclaimed = Counter[int]()
    for name in state.stale:
        for folder, size in stage.tasks[name].disk.items():
            needed[devices[folder]] += size
    doomed = [stage.directory / name for name in state.removals(state.stale)]
    for path in doomed + draft_files(stage.directory, state.folders()):
        with suppress(FileNotFoundError):  # A run in progress may be renaming it.
            status = path.lstat()
            reclaimed[status.st_dev] += status.st_size
    return [
        DiskNeed(path, needed[device], shutil.disk_usage(path).free + reclaimed[device])
        for device, path in {devices[folder]: path for folder, path in paths.items()}.items()
        if device in needed
    ]
