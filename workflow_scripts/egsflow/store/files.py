"""Write, sync, rename: no reader ever sees half a file."""

import errno
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from egsflow.errors import EgsflowError
from egsflow.store.digests import file_checksum, new_checksum

PARTIAL_SUFFIX = ".egsflow-partial"
_draft_folder = ""
_witnesses: list[Callable[[Path, os.stat_result], None]] = []


@contextmanager
def drafted_in(folder: str) -> Iterator[None]:
    """Write every file first in this folder beside it. Once that is gone, no file can appear."""
    global _draft_folder
    earlier = _draft_folder
    _draft_folder = folder
    try:
        yield
    finally:
        _draft_folder = earlier


@contextmanager
def witnessed_by(note: Callable[[Path, os.stat_result], None]) -> Iterator[None]:
    """`note` learns of every file, in any thread, just before it gets its name."""
    _witnesses.append(note)
    try:
        yield
    finally:
        _witnesses.remove(note)


def partial_path(path: Path) -> Path:
    return path.parent / _draft_folder / f".{path.name[:100]}.{os.urandom(4).hex()}{PARTIAL_SUFFIX}"


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """A file whose bytes appear under `path` only if the block ends without an error."""
    partial = partial_path(path)
    try:
        with open(partial, "xb", buffering=1 << 16) as file:
            with suppress(FileNotFoundError):
                shutil.copymode(path, partial)
            yield file
            file.flush()
            _sync(file.fileno())
        for note in _witnesses:
            note(path, partial.stat())
        os.replace(partial, path)
    except OSError as error:
        if error.filename not in (None, str(partial)):
            raise
        raise EgsflowError(f"cannot write {path}: {error.strerror}") from None
    finally:
        partial.unlink(missing_ok=True)


class WriteBehind:
    """Has the disk start on a growing file early, so that the final sync finds little to do.

    Without `stays_cached`, what has reached the disk also leaves the page cache, where it would
    push out the files that are being read.
    """

    STEP = 1 << 23

    def __init__(self, stays_cached: bool = True) -> None:
        self._stays_cached = stays_cached
        self._started = 0
        self._written = 0

    def note(self, file: BinaryIO, num_bytes: int) -> None:
        self._written += num_bytes
        end = self._written // self.STEP * self.STEP
        if end > self._started:
            start = self._started if self._stays_cached else 0
            # This advice starts the writing of dirty pages and drops clean ones. Pipes refuse it.
            with suppress(OSError):
                os.posix_fadvise(file.fileno(), start, end - start, os.POSIX_FADV_DONTNEED)
            self._started = end


def write_bytes(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path) as file:
        file.write(content)


def write_symlink(path: Path, target: str) -> None:
    partial = partial_path(path)
    partial.symlink_to(target)
    for note in _witnesses:
        note(path, (path.parent / target).stat())
    os.replace(partial, path)


def _sync(descriptor: int) -> None:
    try:
        os.fsync(descriptor)
    except OSError as error:
        # Some network and FUSE file systems offer no sync, or none of directories.
        if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS):
            raise


def sync_directory(path: Path) -> None:
    """Make the renames and removals so far survive a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        _sync(descriptor)
    finally:
        os.close(descriptor)


def size_of(path: Path | str) -> int | None:
    """The size of a file or of a link's target; None if there is none."""
    try:
        return os.stat(path).st_size
    except (FileNotFoundError, NotADirectoryError):
        return None


def describe_file(path: Path, checksum: str | None = None) -> dict[str, Any]:
    return {"size": size_of(path), "checksum": checksum or file_checksum(path)}


def describe_content(content: bytes) -> dict[str, Any]:
    return {"size": len(content), "checksum": new_checksum(content).hexdigest()}


def nearest_existing(path: Path) -> Path:
    return next(each for each in (path, *path.parents) if each.exists())
