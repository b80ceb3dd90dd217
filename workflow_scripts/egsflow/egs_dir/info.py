"""Reading the info/ files of an egs directory, ours or Kaldi's."""

from pathlib import Path

from egsflow.errors import EgsflowError
from egsflow.plan.sets import ArchiveSet
from egsflow.plan.settings import MAX_ARCHIVES


def read_info(egs_dir: Path, name: str) -> int:
    path = egs_dir / "info" / name
    if not path.is_file():
        raise EgsflowError(f"{path} is missing, so {egs_dir} is not a finished egs directory")
    text = path.read_bytes().strip()
    if not text.isdigit() or len(text) > 18:
        raise EgsflowError(f"{path} does not hold a whole number")
    return int(text)


def read_archive_count(egs_dir: Path, archive_set: ArchiveSet) -> int:
    count = read_info(egs_dir, archive_set.count_file)
    if not 1 <= count <= MAX_ARCHIVES:
        raise EgsflowError(
            f"{egs_dir}/info/{archive_set.count_file} is not from 1 to {MAX_ARCHIVES:,}"
        )
    return count
