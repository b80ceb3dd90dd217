"""Shards: runs of recordings that one job takes. Their edges depend only on what is near them."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise
from operator import attrgetter

import numpy as np
import xxhash

from egsflow.audio.listing import Entry
from egsflow.store.digests import digest_of

# What a shard's bytes depend on. A change here recomputes everyone's shards.
_DIGESTED = attrgetter("id", "speaker", "recording", "source", "part", "channel", "copies")
_DIGESTED_IF_GIVEN = attrgetter("side", "duration", "rate", "resampling", "warp")


@dataclass(frozen=True)
class Shard:
    name: str
    digest: str
    """Of its entries, and of the size and modification time of their files."""
    num_utterances: int
    """With the copies, as is the next."""
    seconds: float
    """An estimate."""

    @property
    def entries(self) -> str:
        return f"plan/{self.name}.npz"

    @property
    def ark(self) -> str:
        return f"shards/{self.name}.ark"

    @property
    def vad_ark(self) -> str:
        return f"shards/{self.name}.vad.ark"

    @property
    def index(self) -> str:
        return f"shards/{self.name}.index.npz"


def by_recording(entries: list[Entry]) -> Iterator[list[Entry]]:
    return (list(own) for _, own in groupby(entries, attrgetter("recording")))


def in_shard_order(entries: list[Entry]) -> list[Entry]:
    """A speaker's recordings stand together, so that a new speaker disturbs few shards."""
    owners: dict[bytes, bytes] = {}
    for entry in (entries := sorted(entries)):
        owners.setdefault(entry.recording, entry.speaker)
    return sorted(entries, key=lambda entry: owners[entry.recording] + b" " + entry.recording)


def shard_edges(recordings: list[bytes], sizes: np.ndarray, mean_bytes: float) -> list[int]:
    """A shard starts at each recording whose hash is the highest within half a shard of it."""
    ranks = np.fromiter(map(xxhash.xxh3_64_intdigest, recordings), np.uint64, len(recordings))
    positions, reach = np.cumsum(sizes) - sizes, max(int(mean_bytes / 2), 1)
    edges = [0]
    # Only the highest of each stretch of that length can be such a one.
    stretches = np.flatnonzero(np.diff(positions // reach, prepend=-1, append=-1))
    for first, end in pairwise(stretches.tolist()):
        best = first + int(ranks[first:end].argmax())
        low, high = np.searchsorted(positions, [positions[best] - reach, positions[best] + reach])
        is_inside = reach <= positions[best] <= positions[-1] + sizes[-1] - reach
        if is_inside and ranks[best] == ranks[low:high].max():
            edges.append(best)
    return [*edges, len(recordings)]


def shard_digest(entries: list[Entry], stamps: np.ndarray) -> str:
    lines = map(b"\0".join, map(_DIGESTED, entries))
    made_from = [b"\0".join(lines), stamps.tobytes()]
    declared = b"\0".join(map(b"\0".join, map(_DIGESTED_IF_GIVEN, entries)))
    if declared.strip(b"\0"):
        made_from.append(declared)
    return digest_of(*made_from)


def make_shard(entries: list[Entry], stamps: np.ndarray, copies: int, seconds: float) -> Shard:
    """`shard_names` gives it its name."""
    return Shard("", shard_digest(entries, stamps), len(entries) + copies, round(seconds, 2))
