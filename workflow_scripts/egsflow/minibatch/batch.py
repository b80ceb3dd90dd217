"""One rank's part of one step."""

from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from egsflow.kaldi.labels.lattices import Lattice

Array = TypeVar("Array")


@dataclass(eq=False, repr=False)
class Batch(Generic[Array]):
    """The arrays are NumPy's, or tensors if the batch comes from `egsflow.torch`."""

    features: Array
    """The first feature stream: float32, (examples, frames, dim)."""
    labels: Array | None
    """The first label stream: int64, (examples,) or (examples, frames)."""
    keys: list[str]
    streams: dict[str, Array]
    lengths: Array
    mask: Array
    """False for an example that is repeated only so that this rank takes the step."""
    sentence_ends: Array | None
    phone_boundaries: Array | None
    transcripts: list[list[str]] | None
    lattices: list[Lattice] | None

    position: int
    """The frame of the timeline at which the step starts."""
    frames_advanced: int
    """By all ranks together."""
    data_pass: int
    is_first: bool
    progress: float
    """Through all passes of the epoch, after this batch: from 0 to 1."""
    read_seconds: float
    state: dict[str, Any]
    """Resumes at the next batch."""

    def __repr__(self) -> str:
        return f"Batch({len(self.keys)} examples at frame {self.position}, pass {self.data_pass})"
