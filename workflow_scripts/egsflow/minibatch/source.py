"""What a source of examples has to offer."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from egsflow.compute.buffers import Buffers
from egsflow.kaldi.labels.lattices import Lattice

Indexes = NDArray[np.int64]
FIRST_FEATURES, FIRST_LABELS = "input", "output"


@dataclass(eq=False)
class Examples:
    """Every array has one row per key, and is the receiver's to keep."""

    keys: list[str]
    features: dict[str, NDArray[np.float32]]
    """Each of shape (examples, frames, dim)."""
    labels: dict[str, NDArray[np.int64]] = field(default_factory=dict)
    lengths: NDArray[np.int64] | None = None
    """The frames of each example that are not padding; by default, all."""
    sentence_ends: NDArray[np.bool_] | None = None
    phone_boundaries: NDArray[np.int64] | None = None
    transcripts: list[list[str]] | None = None
    lattices: list[Lattice] | None = None


@dataclass(eq=False)
class Block:
    """A stretch of a sweep whose examples may share a batch."""

    lengths: NDArray[np.integer]
    """The frames that each example, in order, takes on the timeline."""
    read: Callable[[Indexes], Examples]
    """Reads the examples at the given rising indexes in `lengths`."""


@dataclass(eq=False)
class DrawnBlock(Block):
    """Each step draws its own length, so `lengths` are nominal. Each is of a group of examples."""

    group_size: int
    length_at: Callable[[int], int]
    """That of the step that starts at an index."""
    read_share: Callable[[range, Indexes], Examples]
    """Takes a whole step, and the part of it to read."""


class Source(Protocol):
    @property
    def total_frames(self) -> int:
        """The frames of one sweep."""

    def label_counts(self, stream: str | None = None) -> NDArray[np.int64]:
        """How often each label occurs in a sweep; by default, in the first label stream."""

    def blocks(self, seed: int, sweep: int) -> Sequence[Block]:
        """A sweep's examples, in an order that depends on these two numbers alone."""


def equal_lengths(length: int, count: int) -> NDArray[np.int64]:
    """Takes no memory, however many there are."""
    return np.broadcast_to(np.int64(length), count)


Allocate = Callable[[tuple[int, ...]], NDArray[np.float32]]
allocator: ContextVar[Allocate] = ContextVar("allocator", default=Buffers().empty)
"""Gives the array that a source decodes into, so that it can be pinned memory."""
