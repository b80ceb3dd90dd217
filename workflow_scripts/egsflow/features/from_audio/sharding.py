"""The entries of a shard of audio: their order, their digest, and reading them back."""

from collections.abc import Iterator, Sequence
from itertools import chain, groupby, pairwise, starmap
from operator import attrgetter, ne
from pathlib import Path

import numpy as np

from egsflow.audio.listing.entries import Entry
from egsflow.features.shards import Shard, load_entry_rows
from egsflow.store.digests import digest_of

# What a shard's bytes depend on. A change here recomputes everyone's shards.
_DIGESTED = attrgetter("id", "speaker", "wav_id", "source", "part", "channel", "copies")
_DIGESTED_IF_GIVEN = attrgetter("side", "duration", "rate", "resampling", "warp")


def by_wav(entries: list[Entry]) -> Iterator[list[Entry]]:
    """Of entries in the order of a shard."""
    # A copy has no spare room, which adds up over millions of short lists.
    return (list(own).copy() for _, own in groupby(entries, attrgetter("wav_id")))


class EntriesByWav(Sequence[list[Entry]]):
    """The lists of `by_wav`, each made when it is asked for. A million would take 90 MB."""

    def __init__(self, entries: list[Entry]) -> None:
        self._entries = entries
        # The two Nones put an edge before the first entry and after the last.
        wav_ids = chain([None], map(attrgetter("wav_id"), entries), [None])
        is_edge = np.fromiter(starmap(ne, pairwise(wav_ids)), bool)
        self._edges = np.flatnonzero(is_edge).data

    def __len__(self) -> int:
        return max(len(self._edges) - 1, 0)

    def __getitem__(self, number: int) -> list[Entry]:  # type: ignore[override]  # No slices.
        return self.between(number, number + 1)

    def __iter__(self) -> Iterator[list[Entry]]:
        return (self._entries[first:end] for first, end in pairwise(self._edges))

    def between(self, first: int, end: int) -> list[Entry]:
        """The entries of that range of wavs."""
        return self._entries[self._edges[first] : self._edges[end]]

    def firsts(self) -> Iterator[Entry]:
        """Each wav's first entry."""
        return map(self._entries.__getitem__, self._edges[:-1])


def in_shard_order(entries: list[Entry]) -> list[Entry]:
    """A speaker's wavs stand together, so that a new speaker disturbs few shards."""
    entries = sorted(entries)
    owners: dict[bytes, bytes] = {}
    for entry in entries:
        owners.setdefault(entry.wav_id, entry.speaker)
    # Two stable sorts need no key of their own for each entry, which saves memory.
    entries.sort(key=attrgetter("wav_id"))
    entries.sort(key=lambda entry: owners[entry.wav_id])
    return entries


def shard_digest(entries: list[Entry], stamps: np.ndarray) -> str:
    # It grows in place, since joining a large shard's lines would hold them twice.
    lines = bytearray()
    for fields in map(_DIGESTED, entries):
        lines += b"\0".join(fields)
        lines += b"\0"
    made_from: list[object] = [memoryview(lines)[:-1], stamps.tobytes()]
    declared = b"\0".join(map(b"\0".join, map(_DIGESTED_IF_GIVEN, entries)))
    if declared.strip(b"\0"):
        made_from.append(declared)
    return digest_of(*made_from)


def load_entries(shard: Shard, data_dir: Path) -> list[Entry]:
    """An `Entry` has the stored columns in their order."""
    return list(map(Entry._make, load_entry_rows(shard, data_dir)))
