"""The run in progress: its lock, and the record from which its jobs learn what to do."""

import fcntl
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import BinaryIO

from egsflow.egs_dir import layout
from egsflow.errors import EgsflowError
from egsflow.files import read_json, write_json
from egsflow.plan.settings import Settings
from egsflow.workflow.messages import say

_RECORD = f"{layout.STATE}/run.json"


@dataclass(frozen=True)
class RunRecord:
    run_id: str
    settings: Settings
    stale: list[str]


def save_record(record: RunRecord, egs_dir: Path) -> None:
    write_json(egs_dir / _RECORD, asdict(record))


def load_record(egs_dir: Path, run_id: str) -> RunRecord:
    """A job left in a queue by a killed run must not write into a later run's directory."""
    content = read_json(egs_dir / _RECORD)
    if content["run_id"] != run_id:
        raise EgsflowError(f"this job belongs to an earlier run in {egs_dir}, so it stops")
    return RunRecord(run_id, Settings(**content["settings"]), content["stale"])


def lock_directory(egs_dir: Path) -> BinaryIO:
    """Held until the process ends in any way, so there is never anything to unlock."""
    (egs_dir / layout.STATE).mkdir(parents=True, exist_ok=True)
    lock = open(egs_dir / layout.STATE / "lock", "ab")  # noqa: SIM115
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        lock.close()
        raise EgsflowError(
            f"another run is writing {egs_dir}; wait for it, or choose another egs directory"
        ) from None
    except OSError as error:
        say(f"warning: this file system cannot lock ({error.strerror}); start no second run here")
    return lock
