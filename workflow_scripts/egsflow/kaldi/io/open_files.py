"""Reading objects at known offsets in many files.

Positional reads, not mmap: mapped pages count against a scheduler's memory limit, and a
truncated file would kill the process.
"""

import os
from collections.abc import Callable
from functools import partial
from typing import Self, TypeVar

from egsflow.errors import EgsflowError
from egsflow.kaldi.io.filenames import open_input
from egsflow.kaldi.io.locations import Location, is_pipe
from egsflow.kaldi.io.token_readers import FormatError, Reader, TruncatedError, object_reader

T = TypeVar("T")

MAX_RECORD_BYTES = 1 << 28
_MAX_OPEN_FILES = 64


def next_attempt_size(have: int, needed: int) -> int:
    """How much of a record to hold after `have` bytes proved too few."""
    if needed > MAX_RECORD_BYTES:
        raise FormatError(
            f"a record claims {needed:,} bytes or more; the limit is {MAX_RECORD_BYTES >> 20} MiB"
        )
    return min(max(needed + 256, 2 * have), MAX_RECORD_BYTES)


def _unreadable(path: str, error: OSError) -> EgsflowError:
    return EgsflowError(f"cannot read {path}: {error.strerror}")


class OpenFiles:
    """Keeps the last few files open. One thread at a time may use it."""

    def __init__(self) -> None:
        self._descriptors: dict[str, int] = {}
        self._usual_size = 4096

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __del__(self) -> None:
        self.close()

    def close(self) -> None:
        while self._descriptors:
            os.close(self._descriptors.popitem()[1])

    def descriptor(self, path: str) -> int:
        if path not in self._descriptors:
            if len(self._descriptors) >= _MAX_OPEN_FILES:
                os.close(self._descriptors.pop(next(iter(self._descriptors))))
            try:
                self._descriptors[path] = os.open(path, os.O_RDONLY)
            except OSError as error:
                raise _unreadable(path, error) from None
        return self._descriptors[path]

    def read_up_to(self, path: str, offset: int, size: int) -> bytes:
        try:
            return os.pread(self.descriptor(path), size, offset)
        except OSError as error:
            raise _unreadable(path, error) from None

    def read_each(self, path: str, offsets: list[int], size: int) -> bytes:
        """Up to `size` bytes from each offset, joined."""
        try:
            return b"".join(map(partial(os.pread, self.descriptor(path), size), offsets))
        except OSError as error:
            raise _unreadable(path, error) from None

    def read_exactly(self, path: str, offset: int, size: int) -> bytes:
        data = self.read_up_to(path, offset, size)
        if len(data) < size:
            raise TruncatedError(size)
        return data

    def size(self, path: str) -> int:
        return os.fstat(self.descriptor(path)).st_size

    def parse(self, location: Location, parse: Callable[[Reader], T]) -> T:
        """Parse the object at a location, whose size only parsing reveals."""
        if is_pipe(location.source):
            with open_input(location.source) as file:
                return parse(object_reader(file.read(), 0, is_whole=True))
        size, available = self._usual_size, self.size(location.source) - location.offset
        while True:
            data = self.read_up_to(location.source, location.offset, size)
            try:
                reader = object_reader(data, 0, is_whole=len(data) >= available)
                value = parse(reader)
            except TruncatedError as error:
                if error.needed > available or len(data) < size:
                    raise
                size = next_attempt_size(size, error.needed)
            else:
                self._usual_size = reader.position + reader.position // 4 + 256
                return value
