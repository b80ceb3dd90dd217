"""Reading a table, given its rspecifier, from first entry to last."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from egsflow.errors import EgsflowError
from egsflow.kaldi.features import FeatureFiles, read_features
from egsflow.kaldi.locations import WHOLE, Location, parse_location
from egsflow.kaldi.matrices import Matrix, check_finite
from egsflow.kaldi.random_access import OpenFiles
from egsflow.kaldi.readers import Reader
from egsflow.kaldi.scanner import ArchiveScanner
from egsflow.kaldi.specifiers import ReadSpecifier, parse_rspecifier
from egsflow.kaldi.streams import open_input
from egsflow.kaldi.text_tables import table_entries
from egsflow.wording import as_text

T = TypeVar("T")
logger = logging.getLogger("egsflow")


@contextmanager
def open_archive(specifier: ReadSpecifier) -> Iterator[ArchiveScanner]:
    """With the option `p`, damage ends the archive with a warning, as in Kaldi."""
    scanner = None
    try:
        with open_input(specifier.name) as stream:
            scanner = ArchiveScanner(stream, specifier.name)
            yield scanner
    except EgsflowError as error:
        if scanner is None or not specifier.permissive:
            raise
        logger.warning("%s; stopping there, as the option p asks", error)


def script_entries(specifier: ReadSpecifier) -> Iterator[tuple[bytes, bytes]]:
    with open_input(specifier.name) as stream:
        yield from table_entries(stream, specifier.name)


def follow_entries(
    specifier: ReadSpecifier,
    entries: Iterable[tuple[bytes, bytes]],
    read: Callable[[Location], T],
    on_skip: Callable[[], None] = lambda: None,
) -> Iterator[tuple[bytes, T]]:
    """What scp entries point at. With the option `p`, unreadable ones are skipped."""
    last_key = b"none"
    for key, entry in entries:
        try:
            value = read(parse_location(entry))
        except EgsflowError as error:
            message = (
                f"{specifier.name}: {as_text(key)} at {as_text(entry)}: {error} "
                f"(last good key: {as_text(last_key)})"
            )
            if not specifier.permissive:
                raise EgsflowError(message) from None
            logger.warning("%s; skipping it, as the option p asks", message)
            on_skip()
        else:
            last_key = key
            yield key, value


def without_range(location: Location) -> Location:
    if location.window != WHOLE:
        raise EgsflowError("only a matrix can be given a range")
    return location


def read_table(rspecifier: str, parse: Callable[[Reader], T]) -> Iterator[tuple[bytes, T]]:
    specifier = parse_rspecifier(rspecifier)
    if specifier.is_script:
        with OpenFiles() as files:
            yield from follow_entries(
                specifier,
                script_entries(specifier),
                lambda location: files.parse(without_range(location), parse),
            )
    else:
        with open_archive(specifier) as scanner:
            yield from iter(lambda: scanner.next(parse), None)


def read_feature_table(
    rspecifier: str, wanted: Callable[[bytes], bool] = lambda key: True
) -> Iterator[tuple[bytes, Matrix]]:
    """The wanted matrices in their stored form, each checked for NaN."""
    specifier = parse_rspecifier(rspecifier)
    if specifier.is_script:
        entries = (entry for entry in script_entries(specifier) if wanted(entry[0]))
        with FeatureFiles() as files:
            yield from follow_entries(specifier, entries, files.read_matrix)
        return
    for key, matrix in read_table(rspecifier, read_features):
        if wanted(key):
            with blaming(key, specifier.name):
                check_finite(matrix)
            yield key, matrix


def utterance_error(utterance: bytes, where: object, error: Exception) -> EgsflowError:
    return EgsflowError(f"utterance {as_text(utterance)} in {where}: {error}")


@contextmanager
def blaming(utterance: bytes, where: object) -> Iterator[None]:
    """Name the utterance and its file in any error of the block."""
    try:
        yield
    except EgsflowError as error:
        raise utterance_error(utterance, where, error) from None
