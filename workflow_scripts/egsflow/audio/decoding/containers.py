"""What decoders do not say: that a file is shorter than its own structure calls for."""

import mmap
import os
import re
import struct
from collections.abc import Iterator
from typing import BinaryIO

from egsflow.errors import EgsflowError

HEAD_BYTES = 4096
MAX_HOURS = 12
RATES = range(1000, 384_001)
MATROSKA = b"\x1a\x45\xdf\xa3"
ID3_HEADER = re.compile(rb"ID3[\x02-\x04]\x00[\x00-\xf0]([\x00-\x7f]{4})")
_UNKNOWN_LENGTH = 0xFFFFFFFF
# Some recorders count a last buffer that they never write.
_OVERSTATED_SECONDS = 0.08
# A program that writes to a pipe states its length before it knows it exactly.
_PIPE_TOLERANCE = 4096
# The sum of these fields is the size of the file, or a few bytes less.
_SIZE_FIELDS = {
    b"FORM": ">4xI",
    b"RIFF": "<4xI",
    b"RIFX": ">4xI",
    b"RF64": "<20xQ",
    b"riff": "<16xQ",
    b".snd": ">4xII",
}
_ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_NEXT_WAV = re.compile(rb"\0?RIFF....WAVE", re.DOTALL)
FLAC_START = re.compile(rb"fLaC[\x00\x80]\x00\x00\x22")


def truncated(detail: str) -> EgsflowError:
    return EgsflowError(f"it is truncated: {detail}")


def too_few_samples(found: int, stated: int) -> EgsflowError:
    return truncated(f"it has {found:,} of {stated:,} samples")


def undecodable(cause: str) -> EgsflowError:
    return EgsflowError(f"it cannot be decoded ({cause})")


def read_at(file: BinaryIO, offset: int, count: int) -> bytes:
    """Leaves the file's position, which a decoder may be using, alone."""
    return os.pread(file.fileno(), count, offset)


def mapped(file: BinaryIO) -> mmap.mmap:
    return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def id3_end(header: re.Match[bytes]) -> int:
    """The tag's size has seven bits in each byte."""
    size = 0
    for byte in header[1]:
        size = size << 7 | byte
    return header.end() + size


def read_head(file: BinaryIO) -> bytes:
    """The first bytes after any ID3 tags, which may hold a long picture."""
    offset = 0
    head = read_at(file, 0, HEAD_BYTES)
    while header := ID3_HEADER.match(head):
        offset += id3_end(header)
        head = read_at(file, offset, HEAD_BYTES)
    return head


def is_wav(head: bytes) -> bool:
    return head.startswith(b"RIFF") and head[8:12] == b"WAVE"


def is_mp4(head: bytes) -> bool:
    return head[4:8] == b"ftyp"


def is_shortened(head: bytes) -> bool:
    return head.startswith(b"NIST") and b"embedded-shorten" in head


def is_followed_by_wav(file: BinaryIO, end: int) -> bool:
    """`end` is where a wav says that it ends. A byte of padding may come first."""
    return bool(_NEXT_WAV.match(read_at(file, end, 13)))


def check_wav(file: BinaryIO, size: int, is_piped: bool) -> int | None:
    """Returns the offset of a data length of 0, which libsndfile would believe."""
    if is_followed_by_wav(file, 8 + int.from_bytes(read_at(file, 4, 4), "little")):
        raise EgsflowError("it is several wav files end to end; join them with sox instead")
    offset = 12
    tolerance = _PIPE_TOLERANCE if is_piped else 0.0
    while True:
        chunk = read_at(file, offset, 20)
        if len(chunk) < 8:
            return None
        name, length = struct.unpack_from("<4sI", chunk)
        if name == b"fmt ":
            bytes_per_second = int.from_bytes(chunk[16:], "little")
            tolerance = max(tolerance, _OVERSTATED_SECONDS * bytes_per_second)
        if name == b"data":
            missing = offset + 8 + length - size
            is_streamed = length == _UNKNOWN_LENGTH or 0x7FFF0000 <= length <= 0x80000000
            if missing > tolerance and not is_streamed:
                raise truncated(f"{missing:,} bytes of samples are missing")
            return None if length else offset + 4
        offset += 8 + length + length % 2


def mark_length_unknown(file: BinaryIO, offset: int) -> None:
    os.pwrite(file.fileno(), struct.pack("<I", _UNKNOWN_LENGTH), offset)


def check_single_flac(file: BinaryIO) -> None:
    """libsndfile would stop after the first."""
    with mapped(file) as content:
        first = FLAC_START.search(content)
        if first and FLAC_START.search(content, first.end()):
            raise EgsflowError("it is several FLAC files end to end; join them with sox instead")


def check_stated_size(file: BinaryIO, head: bytes, size: int, is_piped: bool) -> None:
    stated = 0
    if is_mp4(head):
        boxes = mp4_boxes(file, size)
        ends = [end for name, _, end in boxes if name in (b"moov", b"moof", b"mdat")]
        stated = max(ends, default=0)
    elif head.startswith(MATROSKA):
        stated = _matroska_size(file, size)
    elif head.startswith(b"caff"):
        stated = _caf_size(file, size)
    elif not is_piped:  # The others have no agreed way to say that the size is unknown.
        stated = _size_in_header(head)
    if size < stated:
        raise truncated(f"it has {size:,} of {stated:,} bytes")


def _size_in_header(head: bytes) -> int:
    if layout := _SIZE_FIELDS.get(head[:4]):
        fields = struct.unpack_from(layout, head.ljust(32))
        is_unknown = fields[-1] == _UNKNOWN_LENGTH or fields[-1] >= 2**62
        return 0 if is_unknown else sum(fields)
    _, _, properties = head.partition(_ASF_FILE_PROPERTIES)
    return int.from_bytes(properties[24:32], "little")


def mp4_boxes(file: BinaryIO, size: int) -> Iterator[tuple[bytes, int, int]]:
    """The name, start and end of each outermost box."""
    start = 0
    while start + 8 <= size:
        header = read_at(file, start, 16)
        length = int.from_bytes(header[:4])
        if length == 1:
            length = int.from_bytes(header[8:])
        end = start + length if length >= 8 else size
        yield header[4:8], start, end
        start = end


def _caf_size(file: BinaryIO, size: int) -> int:
    end = 8
    while end + 12 <= size:
        length = int.from_bytes(read_at(file, end + 4, 8), signed=True)
        if length < 0:
            return 0
        end += 12 + length
    return end


def _matroska_size(file: BinaryIO, size: int) -> int:
    """A live recording gives no size for its outer elements, so those are entered."""
    end = 0
    while end < size:
        header = read_at(file, end, 18).ljust(18, b"\x80")
        # An id and a size each have one more byte than they have leading zero bits.
        id_bytes = 9 - header[0].bit_length()
        size_bytes = 9 - header[id_bytes].bit_length()
        unknown = (1 << 7 * size_bytes) - 1
        length = int.from_bytes(header[id_bytes : id_bytes + size_bytes]) & unknown
        end += id_bytes + size_bytes
        if length != unknown:
            end += length
            if header.startswith(b"\x18\x53\x80\x67"):  # The segment, which holds everything.
                break
    return end
