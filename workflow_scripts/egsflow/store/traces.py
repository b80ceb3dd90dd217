"""Telling a file that egsflow wrote, whole or damaged, from one that somebody has changed."""

import os
from pathlib import Path
from typing import NamedTuple

from egsflow.store.digests import file_checksum

_SAMPLES = 64
# Of those, a file that was damaged in place still has this share. A reordered one has far fewer.
_LEAST_INTACT = 0.9
_BINARY_SUFFIXES = (".ark", ".npz", ".tar", ".wav")


class Trace(NamedTuple):
    """What is known of a file as it was written. The ledger stores these as lists."""

    size: int
    first_mtime_ns: int
    last_mtime_ns: int
    """Its modification time lay between the two."""
    checksum: str = ""
    sample: str = ""
    """Some of its bytes, in hexadecimal."""


def _places(size: int) -> list[int]:
    """Spread over a file of that size, and over any start of it that may be left."""
    spread = range(0, size, size // _SAMPLES + 1)
    rising = {int(2 ** (step / 4)) for step in range(4 * size.bit_length())}
    return sorted(place for place in {*spread, *rising} if place < size)


def sample_of(path: Path, size: int) -> bytes:
    """At the places that suit a file of that size, as far as this one has them."""
    with open(path, "rb", buffering=0) as file:
        if size > 1 << 16:
            return b"".join(os.pread(file.fileno(), 1, place) for place in _places(size))
        content = file.read(size)
    return bytes(content[place] for place in _places(size) if place < len(content))


def is_from(trace: Trace, path: Path, is_bulk: bool) -> bool:
    """Whether nothing of anybody else's would be lost with the file.

    People edit tables, so any new content in one is theirs. Nobody edits a few bytes of a bulk
    file, such as an archive, so that is damage.
    """
    status = path.stat()
    if status.st_size > trace.size:
        return False
    if status.st_size < trace.size:
        return _is_cut_short(trace, path, status.st_size)
    if trace.first_mtime_ns <= status.st_mtime_ns <= trace.last_mtime_ns:
        return True  # Nobody has written to it, so any difference is the disk's.
    if is_bulk and trace.sample and _is_mostly_intact(trace, path):
        return True
    return file_checksum(path) == trace.checksum


def _is_cut_short(trace: Trace, path: Path, size: int) -> bool:
    if not size:
        return True
    with open(path, "rb") as file:
        start = file.read(1 << 13)
        end = os.pread(file.fileno(), 2, max(size - 2, 0))
    # People keep some lines of a table, or some examples of an archive, but cut none in two.
    if end.endswith(b"\n") and path.suffix not in _BINARY_SUFFIXES:
        return False
    if trace.sample:
        return bytes.fromhex(trace.sample).startswith(sample_of(path, trace.size))
    if path.suffix == ".ark":
        return b" \0B" in start and end != b"> "
    return path.suffix == ".npz"


def _is_mostly_intact(trace: Trace, path: Path) -> bool:
    """A crash or a failing disk may also leave a stretch of zeros."""
    written = bytes.fromhex(trace.sample)
    found = sample_of(path, trace.size)
    intact = sum(new in (old, 0) for old, new in zip(written, found, strict=True))
    return intact >= _LEAST_INTACT * len(written)
