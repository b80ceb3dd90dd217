"""Shards: runs of utterances that one job takes. Their edges depend only on what is near them."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xxhash

from egsflow.store.bundles import load_rows

COLUMNS = "plan/columns.npz"
"""What a list says of the utterances beside their entries."""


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
    def tar(self) -> str:
        """What pack-audio writes instead of the arks."""
        return f"shards/{self.name}.tar"

    @property
    def index(self) -> str:
        return f"shards/{self.name}.index.npz"


class EntryRow(NamedTuple):
    """One utterance in the file `Shard.entries`, under the names of the stored columns.

    Each command has a type of its own for an utterance, and converts it to and from this.
    """

    id: bytes
    speaker: bytes
    recording: bytes
    """Despite its name, the key of `source` in its scp."""
    source: bytes
    part: bytes = b""
    channel: bytes = b""
    copies: bytes = b""
    side: bytes = b""
    duration: bytes = b""
    rate: bytes = b""
    resampling: bytes = b""
    origin: bytes = b""
    warp: bytes = b""


def load_entry_rows(shard: Shard, data_dir: Path) -> list[EntryRow]:
    return load_rows(data_dir / shard.entries, "entries", EntryRow)


def shard_edges(keys: Iterable[bytes], sizes: np.ndarray, mean_bytes: float) -> list[int]:
    """A shard starts at each key whose hash is the highest within half a shard of it."""
    ranks = np.fromiter(map(xxhash.xxh3_64_intdigest, keys), np.uint64, len(sizes))
    positions = np.cumsum(sizes) - sizes
    reach = max(int(mean_bytes / 2), 1)
    edges = [0]
    # Only the highest of each stretch of that length can be such a one.
    stretches = np.flatnonzero(np.diff(positions // reach, prepend=-1, append=-1))
    for first, end in pairwise(stretches.tolist()):
        best = first + int(ranks[first:end].argmax())
        low, high = np.searchsorted(positions, [positions[best] - reach, positions[best] + reach])
        is_inside = reach <= positions[best] <= positions[-1] + sizes[-1] - reach
        if is_inside and ranks[best] == ranks[low:high].max():
            edges.append(best)
    return [*edges, len(sizes)]
