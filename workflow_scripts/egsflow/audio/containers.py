"""What libsndfile does not say: that a file is shorter than it claims, or was streamed."""

import os
import re
import struct
from typing import BinaryIO

from egsflow.errors import EgsflowError

HEAD_BYTES = 4096
_UNKNOWN_LENGTH = 0xFFFFFFFF
# A program that writes to a pipe states its length before it knows it exactly.
_PIPE_TOLERANCE = 4096
_LONGEST_OGG_PAGE = 65307


def truncated(detail: str) -> EgsflowError:
    return EgsflowError(f"it is truncated: {detail}")


def check_wav(file: BinaryIO, size: int, is_piped: bool) -> int | None:
    """Returns the offset of a data length of 0, which libsndfile would believe."""
    offset = 12
    while len(chunk := os.pread(file.fileno(), 8, offset)) == 8:
        name, length = struct.unpack("<4sI", chunk)
        if name == b"data":
            missing = offset + 8 + length - size
            is_streamed = length == _UNKNOWN_LENGTH or 0x7FFF0000 <= length <= 0x80000000
            if missing > _PIPE_TOLERANCE * is_piped and not is_streamed:
                raise truncated(f"{missing:,} bytes of samples are missing")
            return None if length else offset + 4
        offset += 8 + length + length % 2
    return None


def mark_length_unknown(file: BinaryIO, offset: int) -> None:
    os.pwrite(file.fileno(), struct.pack("<I", _UNKNOWN_LENGTH), offset)


def check_ogg(file: BinaryIO, size: int) -> None:
    """The last page must be whole, and marked as the last."""
    tail = os.pread(file.fileno(), _LONGEST_OGG_PAGE, max(size - _LONGEST_OGG_PAGE, 0))
    for page in re.finditer(rb"OggS\x00[\x04-\x07].{20}(.)", tail, re.DOTALL):
        body = page.end() + page[1][0]
        if body + sum(tail[page.end() : body]) <= len(tail):
            return
    raise truncated("its last page is missing")


def stated_frames(head: bytes, form: str, frames: int) -> int:
    """How many samples of each channel the file promises; 0 if it only allows a guess."""
    if form == "NIST":
        match = re.search(rb"sample_count -i (\d+)", head)
        return int(match[1]) if match else 0
    if form == "MP3":
        return frames if b"Xing" in head or b"Info" in head else 0
    return frames if form == "FLAC" and frames < 2**36 else 0
