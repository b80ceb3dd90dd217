"""Watching the pipes that name no file. Only their output can tell that their input has changed."""

import logging
import os
from collections.abc import Callable, Iterable, Set
from functools import partial
from pathlib import Path

from xxhash import xxh3_64_intdigest

from egsflow.audio.listing.entries import Entry, described
from egsflow.compute.read_ahead import read_ahead
from egsflow.corpus.feature_pipes import piped_object
from egsflow.errors import EgsflowError
from egsflow.features.from_audio.sharding import by_wav
from egsflow.features.index import Written
from egsflow.features.shards import Shard
from egsflow.store.bundles import load_rows
from egsflow.wording import as_text, counted

logger = logging.getLogger("egsflow")
_THREADS = 4


def has_new_audio(
    shard: Shard,
    directory: Path,
    entries: list[Entry],
    blind_pipes: Set[bytes],
    rows_of: Callable[[list[Entry]], Iterable[Written]],
) -> bool:
    """Whether such a pipe now gives other samples than a stored shard was made from.

    `rows_of` decodes the entries of one wav again.
    """
    if not blind_pipes:
        return False
    wavs = [wav for wav in by_wav(entries) if wav[0].source in blind_pipes]
    try:
        stored = _fingerprints(load_rows(directory / shard.index, "written", Written))
    except EgsflowError:  # The shard is still to be made.
        return False
    unsteady = []

    def differs(wav: list[Entry]) -> bool:
        before = {entry.id: stored[entry.id] for entry in wav if entry.id in stored}
        now = _fingerprints(rows_of(wav))
        if now == before:
            return False
        if now == _fingerprints(rows_of(wav)):
            return True
        unsteady.append(described(wav[0]))
        return False

    is_new = any(read_ahead((partial(differs, wav) for wav in wavs), _THREADS, _THREADS))
    if not is_new:
        _tell_of(unsteady)
    return is_new


def _fingerprints(rows: Iterable[Written]) -> dict[bytes, bytes]:
    return {row.id: row.fingerprint for row in rows if row.id == row.original}


def output_checksums(pipes: list[bytes], launch_dir: str) -> dict[bytes, int]:
    """For pipes of feats.scp or vad.scp. One that fails, or never repeats itself, gets none."""
    unsteady = []

    def checksum(pipe: bytes) -> int | None:
        command = os.fsdecode(pipe[:-1])
        try:
            output = piped_object(command, launch_dir)
            if output == piped_object(command, launch_dir):
                return xxh3_64_intdigest(output) >> 1
        except EgsflowError:  # The job that needs it reports that.
            return None
        unsteady.append(as_text(pipe))
        return None

    found = read_ahead((partial(checksum, pipe) for pipe in pipes), _THREADS, _THREADS)
    checksums = {pipe: own for pipe, own in zip(pipes, found, strict=True) if own is not None}
    _tell_of(unsteady)
    return checksums


def _tell_of(unsteady: list[str]) -> None:
    if unsteady:
        logger.warning(
            "%s could not be checked: `%s` names no file, and gives other values each time",
            counted(len(unsteady), "pipe"),
            min(unsteady),
        )
