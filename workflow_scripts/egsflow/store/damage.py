"""Which files to read in full when they are about to be trusted.

A disk can alter a file and leave its size and date. Reading all of a large directory each time
would take too long, so there it falls to `egsflow verify`, which leaves a list of what it found.
"""

from collections.abc import Iterable
from pathlib import Path

from egsflow.store import schemas
from egsflow.store.layout import DAMAGED
from egsflow.store.records import record_or_nothing, write_record

SMALL_FILE_BYTES = 1 << 16
_SMALL_DIRECTORY_BYTES = 1 << 28


class Suspicion:
    def __init__(self, directory: Path, total_bytes: int) -> None:
        self._is_small = total_bytes <= _SMALL_DIRECTORY_BYTES
        record = record_or_nothing(directory / DAMAGED, schemas.DAMAGED)
        self._reported = set(record.get("files", ()))

    def must_read(self, name: str, size: int, is_touched: bool) -> bool:
        """`is_touched` says whether it was modified after the record that vouches for it."""
        return is_touched or self._is_small or size <= SMALL_FILE_BYTES or name in self._reported


def report_damage(directory: Path, names: Iterable[str]) -> None:
    write_record(directory / DAMAGED, schemas.DAMAGED, {"files": sorted(names)})
