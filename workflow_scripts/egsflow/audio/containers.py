"""What libsndfile does not say: that a file is truncated or damaged, or was streamed."""

import os
import re
import struct
import zlib
from typing import BinaryIO

from egsflow.errors import EgsflowError

HEAD_BYTES = 4096
MAX_HOURS = 12
RATES = range(1000, 384_001)
_UNKNOWN_LENGTH = 0xFFFFFFFF
# A program that writes to a pipe states its length before it knows it exactly.
_PIPE_TOLERANCE = 4096
_SIZE_FIELDS = {b"FORM": ">4xI", b"RIFX": ">4xI", b"RF64": "<20xQ", b"riff": "<16xQ"}
_REVERSED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


def truncated(detail: str) -> EgsflowError:
    return EgsflowError(f"it is truncated: {detail}")


def needs_pyav(head: bytes) -> bool:
    """MP4, or bare AAC."""
    return head[4:8] == b"ftyp" or head[:2] in (b"\xff\xf1", b"\xff\xf9")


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


def check_stated_size(head: bytes, size: int) -> None:
    """Of the relatives of wav."""
    if field := _SIZE_FIELDS.get(head[:4]):
        stated = struct.unpack_from(field, head.ljust(32))[0]
        if size < stated < 2**62 and stated != _UNKNOWN_LENGTH:
            raise truncated(f"it has {size:,} of {stated:,} bytes")


def check_ogg(file: BinaryIO) -> None:
    """A decoder passes over damaged pages in silence."""
    file.seek(0)
    is_last = False
    while not is_last:
        head = file.read(27)
        table = file.read(head[-1]) if len(head) == 27 else b""
        page = head[:22] + bytes(4) + head[26:] + table + file.read(sum(table))
        if len(head) < 27 or len(page) < 27 + head[-1] + sum(table):
            raise truncated("its last page is missing")
        # Ogg's checksum is zlib's, with the bits of each byte in the other order.
        checksum = zlib.crc32(page.translate(_REVERSED_BITS), 0xFFFFFFFF) ^ 0xFFFFFFFF
        if checksum.to_bytes(4).translate(_REVERSED_BITS) != head[22:26] or head[:4] != b"OggS":
            raise EgsflowError(f"it is damaged near byte {file.tell() - len(page):,}")
        is_last = bool(head[5] & 4)


def stated_frames(head: bytes, form: str, frames: int) -> int:
    """How many samples of each channel the file promises; 0 if it only allows a guess."""
    if form == "NIST":
        match = re.search(rb"sample_count -i (\d+)", head)
        return int(match[1]) if match else 0
    if form == "MP3":
        return frames if b"Xing" in head or b"Info" in head else 0
    return frames if form == "FLAC" and frames < 2**36 else 0
