"""Watching the pipes that name no file. Only their output can tell that their input has changed."""

import logging
import os
from collections.abc import Callable, Iterable, Set
from functools import partial
from pathlib import Path
from typing import TypeVar

from xxhash import xxh3_64_intdigest

from egsflow.audio.listing.entries import Entry, described
from egsflow.compute.read_ahead import read_ahead
from egsflow.corpus.feature_pipes import piped_object
from egsflow.errors import EgsflowError
from egsflow.features.from_audio.sharding import by_wav
from egsflow.features.index import BAD, Skipped, Written
from egsflow.features.shards import Shard
from egsflow.kaldi.io.table_reader import utterance_error
from egsflow.store.bundles import load_rows
from egsflow.wording import as_text, counted

logger = logging.getLogger("egsflow")
_THREADS = 4
T = TypeVar("T")
IndexRows = tuple[list[Written], list[Skipped]]


def has_new_audio(
    shard: Shard,
    directory: Path,
    entries: list[Entry],
    blind_pipes: Set[bytes],
    rows_of: Callable[[list[Entry]], IndexRows],
) -> bool:
    """Whether such a pipe now gives other samples than a stored shard was made from.

    `rows_of` decodes the entries of one wav again. A pipe that now fails is an error, because the
    shard may be all that is left of its audio.
    """
    if not blind_pipes:
        return False
    wavs = [wav for wav in by_wav(entries) if wav[0].source in blind_pipes]
    try:
        stored = _fingerprints(load_rows(directory / shard.index, "written", Written))
    except EgsflowError:  # The shard is still to be made.
        return False
    unsteady = []

    def fingerprints_now(wav: list[Entry]) -> dict[bytes, bytes]:
        written, skipped = rows_of(wav)
        for row in skipped:
            if row.reason == BAD and row.id in stored:
                raise _failed(as_text(row.detail))
        return _fingerprints(written)

    def differs(wav: list[Entry]) -> bool:
        before = {entry.id: stored[entry.id] for entry in wav if entry.id in stored}
        now = fingerprints_now(wav)
        if now == before:
            return False
        if now == fingerprints_now(wav):
            return True
        unsteady.append(described(wav[0]))
        return False

    is_new = any(_results([partial(differs, wav) for wav in wavs]))
    if not is_new:
        _tell_of(unsteady)
    return is_new


def _fingerprints(rows: Iterable[Written]) -> dict[bytes, bytes]:
    return {row.id: row.fingerprint for row in rows if row.id == row.original}


def output_checksums(pipes: dict[bytes, bytes], launch_dir: str) -> dict[bytes, int]:
    """For pipes of feats.scp or vad.scp, each with an utterance for an error to name.

    One that never repeats itself gets no checksum.
    """
    unsteady = []

    def checksum(pipe: bytes) -> int | None:
        command = os.fsdecode(pipe[:-1])
        try:
            output = piped_object(command, launch_dir)
            if output == piped_object(command, launch_dir):
                return xxh3_64_intdigest(output) >> 1
        except EgsflowError as error:
            cause = utterance_error(pipes[pipe], as_text(pipe), error)
            raise _failed(str(cause)) from None
        unsteady.append(as_text(pipe))
        return None

    found = _results([partial(checksum, pipe) for pipe in pipes])
    checksums = {pipe: own for pipe, own in zip(pipes, found, strict=True) if own is not None}
    _tell_of(unsteady)
    return checksums


def _results(checks: list[Callable[[], T]]) -> Iterable[T]:
    if not checks:
        return ()
    from tqdm import tqdm  # Few corpora need it.

    results = read_ahead(checks, _THREADS, _THREADS)
    title = "egsflow: running pipes that name no file"
    return tqdm(results, title, len(checks), leave=False, unit=" pipes", delay=2)


def _failed(cause: str) -> EgsflowError:
    return EgsflowError(
        f"a pipe that names no file cannot be checked: {cause}; mend it, or take it out"
    )


def _tell_of(unsteady: list[str]) -> None:
    if unsteady:
        logger.warning(
            "%s could not be checked: `%s` names no file, and gives other values each time",
            counted(len(unsteady), "pipe"),
            min(unsteady),
        )
