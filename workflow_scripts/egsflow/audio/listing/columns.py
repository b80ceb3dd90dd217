"""What a list says beside the audio, as tables that take little memory until they are used."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

_OUR_TABLES = "spk dur uniq reco given warp voices augmentation corpus int num_frames num_samples"
_LONGEST_NAME = 50
_WITHOUT_LINE_BREAKS = bytes.maketrans(b"\n\r\0", b"   ")


def field_name(given: str) -> str:
    """`Speaker ID` becomes speaker_id. The result is safe in a file's name."""
    return "_".join(re.findall(r"[^\W_]+", given.lower()))[:_LONGEST_NAME]


def table_name(field: str) -> str:
    """Of a `field_name`. It is never that of a table that means something to us or to Kaldi."""
    return f"utt2listed_{field}" if field in _OUR_TABLES.split() else f"utt2{field}"


class Column:
    """A value for each row, all in one buffer. Rows that were never set have an empty one."""

    def __init__(self, values: Iterable[bytes] = ()) -> None:
        self._lines = bytearray()
        self._count = 0
        self.extend(values)

    def extend(self, values: Iterable[bytes]) -> None:
        lines = self._lines
        for value in values:
            lines += value.translate(_WITHOUT_LINE_BREAKS)
            lines += b"\n"
            self._count += 1

    def put(self, row: int, value: bytes) -> None:
        """`row` is past all that have a value."""
        self._lines += b"\n" * (row - self._count) + value.translate(_WITHOUT_LINE_BREAKS) + b"\n"
        self._count = row + 1

    def is_blank(self) -> bool:
        return len(self._lines) == self._count

    def values(self) -> list[bytes]:
        return [line.strip() for line in bytes(self._lines).splitlines()]


class ColumnTable(Mapping[bytes, bytes]):
    """A column by the ids of its rows. A row with an empty id or value is not in it."""

    def __init__(self, ids: list[bytes], column: Column) -> None:
        self._ids = ids
        self._column = column

    @cached_property
    def _table(self) -> dict[bytes, bytes]:
        pairs = zip(self._ids, self._column.values(), strict=False)
        return {key: value for key, value in pairs if key and value}

    def __getitem__(self, key: bytes) -> bytes:
        return self._table[key]

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._table)

    def __len__(self) -> int:
        return len(self._table)
