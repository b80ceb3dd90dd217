"""Tables with one `key value` line per entry, such as utt2spk and scp files."""

import codecs
from collections.abc import Iterator
from itertools import chain
from typing import BinaryIO

from egsflow.errors import EgsflowError
from egsflow.wording import excerpt

_BLOCK_BYTES = 1 << 16


def numbered_lines(stream: BinaryIO, name: str) -> Iterator[tuple[int, bytes]]:
    """Lines, from 1, whatever ends them and without byte-order marks."""

    def blocks() -> Iterator[list[bytes]]:
        while block := stream.read(_BLOCK_BYTES):
            if b"\0" in block:
                raise EgsflowError(
                    f"{name} holds NUL bytes, so it is binary or UTF-16; it must be UTF-8 text"
                )
            yield (block + stream.readline()).replace(codecs.BOM_UTF8, b"").splitlines()

    return enumerate(chain.from_iterable(blocks()), 1)


def table_entries(stream: BinaryIO, name: str) -> Iterator[list[bytes]]:
    """[key, value] for each line that is not blank."""
    for number, line in numbered_lines(stream, name):
        entry = line.rstrip().split(None, 1)
        if len(entry) == 2:
            yield entry
        elif entry:
            raise EgsflowError(
                f"{name}, line {number}: {excerpt(entry[0])} has no value; "
                "a line is an id, a space and a value"
            )
