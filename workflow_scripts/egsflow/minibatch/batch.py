"""One rank's part of one step."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from egsflow.errors import EgsflowError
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


Transform = Callable[[Batch[np.ndarray], np.random.Generator], Batch[np.ndarray]]


def transformed(
    batch: Batch[np.ndarray], transform: Transform, rng: np.random.Generator
) -> Batch[np.ndarray]:
    """`features` and `labels` are streams too, so replacing either of the pair replaces both."""
    aliases = [
        (field, name, stream)
        for field in ("features", "labels")
        for name, stream in batch.streams.items()
        if stream is getattr(batch, field)
    ]
    (frames, dim), lengths = batch.features.shape[-2:], batch.lengths
    if not isinstance(result := transform(batch, rng), Batch):
        raise EgsflowError(f"transform must return the batch, not {type(result).__name__}")
    if result.features.dtype == np.float64:  # As the generator's draws are.
        result.features = result.features.astype(np.float32)
    if result.lengths is lengths and result.features.shape[2:] == (dim,):
        result.lengths = np.where(lengths == frames, result.features.shape[1], lengths)
    for field, name, old in aliases:
        if getattr(result, field) is old:
            setattr(result, field, result.streams.get(name, old))
        elif result.streams.get(name) is old:
            result.streams[name] = getattr(result, field)
    return result
