"""Tables with one `key value` line per entry, such as utt2spk and scp files."""

import codecs
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from egsflow.errors import EgsflowError
from egsflow.wording import excerpt

_BLOCK_BYTES = 1 << 16
_NOT_WHITE_SPACE = bytes(set(range(256)) - set(b" \t\n\r\v\f"))


def _blocks(file: BinaryIO, name: str) -> Iterator[bytes]:
    """Whole lines, without byte-order marks."""
    while block := file.read(_BLOCK_BYTES):
        if b"\0" not in block:  # Something binary may have no line end for gigabytes.
            block += file.readline()
        if b"\0" in block:
            raise EgsflowError(
                f"{name} holds NUL bytes, so it is binary or UTF-16; it must be UTF-8 text"
            )
        yield block if block.isascii() else block.replace(codecs.BOM_UTF8, b"")


def require_text(path: Path) -> None:
    """For a file that another library reads, and would fail on with less to say."""
    with open(path, "rb") as file:
        list(_blocks(file, str(path)))


def numbered_lines(file: BinaryIO, name: str) -> Iterator[tuple[int, bytes]]:
    """Lines, from 1, whatever ends them."""
    return enumerate(chain.from_iterable(map(bytes.splitlines, _blocks(file, name))), 1)


def column_blocks(file: BinaryIO, name: str) -> Iterator[tuple[list[bytes], list[bytes]]]:
    number = 0
    for block in _blocks(file, name):
        words = block.split()
        # Nearly every block has just one space in each line, and needs no loop.
        if block.translate(None, _NOT_WHITE_SPACE) == b" \n" * (len(words) // 2) and block.endswith(
            b"\n"
        ):
            number += len(words) // 2
        else:
            words = []
            for line in block.splitlines():
                number += 1
                words += line.rstrip().split(None, 1)
                if len(words) % 2:
                    raise EgsflowError(
                        f"{name}, line {number}: {excerpt(words[-1])} has no value; "
                        "a line is an id, a space and a value"
                    )
        yield words[::2], words[1::2]


def table_columns(file: BinaryIO, name: str) -> tuple[list[bytes], list[bytes]]:
    """The keys and the values of the lines that are not blank."""
    keys: list[bytes] = []
    values: list[bytes] = []
    for some_keys, some_values in column_blocks(file, name):
        keys += some_keys
        values += some_values
    return keys, values


def table_entries(file: BinaryIO, name: str) -> Iterator[tuple[bytes, bytes]]:
    for keys, values in column_blocks(file, name):
        yield from zip(keys, values, strict=True)
