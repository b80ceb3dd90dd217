"""Spreading archives over disks through `storage/1`, `storage/2`, ..., as Kaldi lays them out."""

from pathlib import Path

from egsflow.egs_dir import layout
from egsflow.errors import EgsflowError
from egsflow.plan.sets import TRAIN
from egsflow.plan.store import Archive


def storage_dirs(egs_dir: Path) -> list[str]:
    root = egs_dir / layout.STORAGE
    if not root.is_dir():
        return []
    numbers = sorted((entry.name for entry in root.iterdir() if entry.name.isdecimal()), key=int)
    for number in numbers:
        if not (root / number).is_dir():
            raise EgsflowError(f"{root / number} is not a directory; mount its disk or remove it")
    return [f"{layout.STORAGE}/{number}" for number in numbers]


def stored_path(archive: Archive, directories: list[str]) -> str:
    """Where the ark's bytes go. As in Kaldi, only training archives are spread."""
    if not directories or archive.archive_set is not TRAIN:
        return archive.ark
    return f"{directories[archive.number % len(directories)]}/{archive.ark}"
