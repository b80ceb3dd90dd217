"""The cells of a table, as text, some thousands of rows at a time."""

import csv
import re
import warnings
from collections.abc import Iterator
from itertools import compress
from pathlib import Path
from typing import NamedTuple, TextIO

from egsflow.audio.listing.columns import field_name
from egsflow.audio.listing.suffixes import SUFFIXES
from egsflow.audio.listing.table_headers import Header
from egsflow.errors import EgsflowError
from egsflow.wording import as_bytes

_ROWS_AT_ONCE = 20_000
_TOO_MANY_CELLS = "it has more cells than the header; put quotes around one that holds a separator"
_OPEN_QUOTE = 'a cell starts with a quote that is not closed; write a quote as "" within quotes'


class Cells(NamedTuple):
    """Of rows that are not empty, without the spaces around each cell."""

    numbers: list[int]
    """Those of the rows, as a spreadsheet counts them."""
    columns: list[list[str]]

    def only(self, is_kept: list[bool]) -> "Cells":
        columns = [list(compress(column, is_kept)) for column in self.columns]
        return Cells(list(compress(self.numbers, is_kept)), columns)


def row_fault(path: Path, number: int, cause: object) -> EgsflowError:
    return EgsflowError(f"{path}, row {number}: {cause}")


def read_cells(file: TextIO, header: Header, path: Path) -> Iterator[Cells]:
    first = header.line + 1
    for raw_columns in _blocks(file, header, path):
        columns = [list(map(str.strip, column)) for column in raw_columns]
        numbers = list(range(first, first + len(columns[0])))
        first += len(numbers)
        for number in compress(numbers, columns.pop()):
            raise row_fault(path, number, _TOO_MANY_CELLS)
        for column in columns:
            _refuse_swallowed_rows(column, numbers, header.separator, path)
        cells = Cells(numbers, columns)
        if not all(columns[header.roles["path"]]):
            cells = cells.only(list(map(any, zip(*columns, strict=True))))
        yield _without_headers(cells, header)


def _without_headers(cells: Cells, header: Header) -> Cells:
    """Tables that were joined keep a header each."""
    path_at = header.roles["path"]
    speaker_at = header.roles["speaker"]
    speakers = cells.columns[speaker_at]
    titles = {cell for cell in set(speakers) if field_name(cell) == header.fields[speaker_at]}
    if not titles:
        return cells
    is_row = [
        speaker not in titles or field_name(path) != header.fields[path_at]
        for speaker, path in zip(speakers, cells.columns[path_at], strict=True)
    ]
    return cells.only(is_row)


def _blocks(file: TextIO, header: Header, path: Path) -> Iterator[list[list[str]]]:
    """With one column more than the header, since pandas may drop surplus cells unasked."""
    import pandas as pd

    # Common Voice quotes nothing, and a sentence may open a quote that it never closes.
    is_unquoted = header.is_common_voices and header.separator == "\t"
    try:
        with pd.read_csv(
            file,
            sep=header.separator,
            names=list(range(len(header.fields) + 1)),
            index_col=False,
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            quoting=csv.QUOTE_NONE if is_unquoted else csv.QUOTE_MINIMAL,
            encoding_errors="surrogateescape",
            chunksize=_ROWS_AT_ONCE,
        ) as reader:
            while True:
                with warnings.catch_warnings(action="ignore", category=pd.errors.ParserWarning):
                    block = next(reader, None)
                if block is None:
                    return
                yield [block[name].tolist() for name in block.columns]
    except pd.errors.EmptyDataError:
        return
    except pd.errors.ParserError as error:
        if line := re.search(r"fields in line (\d+)", str(error)):
            raise row_fault(path, header.line + int(line[1]), _TOO_MANY_CELLS) from None
        cause = _OPEN_QUOTE if "EOF inside string" in str(error) else str(error).strip()
        raise EgsflowError(f"{path}: {cause}") from None


def _refuse_swallowed_rows(
    column: list[str], numbers: list[int], separator: str, path: Path
) -> None:
    """An open quote takes all rows up to the next quote into its cell."""
    if "\n" not in "".join(column):
        return
    for number, cell in zip(numbers, column, strict=True):
        later_lines = cell.partition("\n")[2]
        words = as_bytes(later_lines.lower()).split(as_bytes(separator))
        if len(words) > 1 and any(word.strip().endswith(SUFFIXES) for word in words):
            raise row_fault(path, number, _OPEN_QUOTE)
