"""Writing a table, given its wspecifier."""

import logging
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import BinaryIO

from egsflow.errors import EgsflowError
from egsflow.files import WriteBehind
from egsflow.kaldi.io.filenames import is_file_output, open_input, open_output
from egsflow.kaldi.io.overwriting import check_outputs
from egsflow.kaldi.io.scanner import KEY_PATTERN
from egsflow.kaldi.io.specifiers import WriteSpecifier, parse_wspecifier
from egsflow.kaldi.io.text_tables import table_entries
from egsflow.wording import as_text, excerpt

logger = logging.getLogger("egsflow")
_VALID_KEY = re.compile(KEY_PATTERN)


def make_record(key: bytes, body: bytes) -> bytes:
    if not _VALID_KEY.fullmatch(key):
        raise EgsflowError(f"the key {excerpt(key)} is empty, too long or holds white space")
    return b"%b %b" % (key, body)


def record_key(record: bytes) -> bytes:
    return record[: record.index(b" ")]


def script_line(key: bytes, archive: bytes, record_offset: int) -> bytes:
    return b"%b %b:%d\n" % (key, archive, record_offset + len(key) + 1)


class TableWriter:
    """Takes whole records: a key, a space and the encoded object."""

    def __init__(self, specifier: WriteSpecifier, open_file: Callable[[str], BinaryIO]) -> None:
        self.text = specifier.text
        self._specifier = specifier
        self._offset = 0
        self._write_behind = WriteBehind()
        self._archive: BinaryIO | None = None
        self._script: BinaryIO | None = None
        self._destinations: dict[bytes, bytes] = {}
        if specifier.archive is None:
            with open_input(specifier.script or "") as file:
                self._destinations = dict(table_entries(file, specifier.script or ""))
            return
        # Outputs close in reverse, so the script appears after the archive it points into.
        if specifier.script is not None:
            self._script = open_file(specifier.script)
        self._archive = open_file(specifier.archive)

    def write(self, records: Sequence[bytes]) -> None:
        if self._archive is None:
            for record in records:
                self._write_own_file(record)
            return
        try:
            self._append(self._archive, records)
        except BrokenPipeError:
            raise EgsflowError(
                f"the reader of {self._specifier.archive!r} stopped reading"
            ) from None
        except OSError as error:
            raise EgsflowError(
                f"cannot write {self._specifier.archive}: {error.strerror}"
            ) from None

    def _append(self, archive: BinaryIO, records: Sequence[bytes]) -> None:
        archive.write(b"".join(records))
        self._write_behind.note(archive, sum(map(len, records)))
        if self._specifier.flush:
            archive.flush()
        if self._script is not None:
            name = os.fsencode(self._specifier.archive or "")
            for record in records:
                self._script.write(script_line(record_key(record), name, self._offset))
                self._offset += len(record)

    def _write_own_file(self, record: bytes) -> None:
        key, _, body = record.partition(b" ")
        if key in self._destinations:
            with open_output(os.fsdecode(self._destinations[key])) as file:
                file.write(body)
            return
        message = f"{self._specifier.script} names no file for {as_text(key)}"
        if not self._specifier.permissive:
            raise EgsflowError(f"{message}; to write an archive and its scp, use ark,scp:a,b")
        logger.warning("%s; skipping it, as the option p asks", message)


@contextmanager
def open_tables(
    wspecifiers: Sequence[str], inputs: Sequence[str] = (), may_rewrite: bool = False
) -> Iterator[list[TableWriter]]:
    """Files appear when the block ends, and not at all if it fails. `inputs` are rspecifiers."""
    specifiers = [parse_wspecifier(wspecifier) for wspecifier in wspecifiers]
    check_outputs(specifiers, inputs, may_rewrite)
    # Commands end first: if one fails, no file appears.
    with ExitStack() as files, ExitStack() as others:

        def open_file(name: str) -> BinaryIO:
            return (files if is_file_output(name) else others).enter_context(open_output(name))

        yield [TableWriter(specifier, open_file) for specifier in specifiers]
