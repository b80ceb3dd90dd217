"""The header of an ordinary file in a tar. `tarfile` takes ten times as long over each."""

import os
import zlib
from typing import BinaryIO

BLOCK = 512
_FILE_TYPES = (b"0", b"\0")
_ADLER_MODULUS = 65521
_BLANK_CHECKSUM = 8 * ord(" ")


def file_size_in(header: bytes) -> int | None:
    """None for anything else: a folder, a link, a long name, damage, or no header at all."""
    if header[257:262] != b"ustar" or header[156:157] not in _FILE_TYPES:
        return None
    checksum = header[148:156]
    try:
        stated_sum = int(checksum.strip(b"\0 "), 8)
        size = int(header[124:136].strip(b"\0 "), 8)
    except ValueError:
        return None
    # The low half of Adler-32 is the sum of the bytes plus 1, and far faster than `sum`.
    byte_sum = (zlib.adler32(header) & 0xFFFF) - 1
    difference = byte_sum - sum(checksum) + _BLANK_CHECKSUM - stated_sum
    return size if difference % _ADLER_MODULUS == 0 and size >= 0 else None


def name_in(header: bytes) -> bytes:
    name = header[:100].partition(b"\0")[0]
    has_folder = header[345] and header[262] == 0  # GNU's format keeps other things there.
    if has_folder:
        return header[345:500].partition(b"\0")[0] + b"/" + name
    return name


def member_size(archive: BinaryIO, offset: int) -> int | None:
    """That of the file whose content starts at `offset`, if the archive is a tar."""
    if not offset or offset % BLOCK:
        return None
    return file_size_in(os.pread(archive.fileno(), BLOCK, offset - BLOCK))
