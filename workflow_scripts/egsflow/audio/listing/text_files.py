"""Opening a list as text, gzipped or not."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from egsflow.audio.sources import refuse_special_file
from egsflow.errors import EgsflowError

BYTE_ORDER_MARK = "\ufeff"
LONGEST_LINE = 100_000


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    try:
        refuse_special_file(path)
    except EgsflowError as error:
        raise EgsflowError(f"{path}: {error}") from None
    try:
        with _as_text(path) as file:
            yield file
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise EgsflowError(f"{path}: its compressed data is damaged or cut off") from None


def _as_text(path: Path) -> TextIO:
    with open(path, "rb") as plain:
        is_gzipped = plain.read(2) == b"\x1f\x8b"
    file = gzip.open(path) if is_gzipped else open(path, "rb")  # noqa: SIM115
    is_utf16 = file.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if is_utf16:
        return io.TextIOWrapper(file, "utf-16", "replace")
    # As in Kaldi's tables, names in another encoding keep their bytes.
    return io.TextIOWrapper(file, "utf-8", "surrogateescape")


def first_line(path: Path) -> str:
    """The first that is not blank."""
    with open_text(path) as file:
        while line := file.readline(LONGEST_LINE):
            if line := line.replace(BYTE_ORDER_MARK, "").strip():
                return line
    return ""
