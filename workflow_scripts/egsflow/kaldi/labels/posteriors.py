"""Per-frame posteriors: for each frame, labels with weights."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from egsflow.errors import EgsflowError
from egsflow.kaldi.io.token_readers import (
    BinaryReader,
    FormatError,
    Reader,
    TextReader,
    TruncatedError,
    parse_integers,
    parse_reals,
)
from egsflow.kaldi.matrix.formats import parse_pairs

Pairs = Sequence[tuple[int, float]]
_ONE_PAIR = np.dtype([("start", "S6"), ("label", "<i4"), ("size", "u1"), ("weight", "<f4")])
_ONE_PAIR_START = b"\x04\x01\0\0\0\x04"
_ALIGNMENT_HINT = "if these are alignments, pass them through ali-to-post"


@dataclass(slots=True)
class Posteriors:
    counts: NDArray[np.int32]
    """How many of the labels and weights belong to each frame."""
    labels: NDArray[np.int32]
    weights: NDArray[np.float32]

    def __post_init__(self) -> None:
        if (self.labels < 0).any() or not np.isfinite(self.weights).all():
            raise FormatError("a label is negative, or its weight is NaN or Inf")

    def __len__(self) -> int:
        return len(self.counts)

    @staticmethod
    def from_pairs(frames: Sequence[Pairs]) -> "Posteriors":
        return Posteriors(
            np.array([len(pairs) for pairs in frames], np.int32),
            np.array([label for pairs in frames for label, _ in pairs], np.int32),
            np.array([weight for pairs in frames for _, weight in pairs], np.float32),
        )

    @staticmethod
    def from_labels(labels: ArrayLike, weights: ArrayLike = 1) -> "Posteriors":
        array = np.asarray(labels)
        if array.size and array.dtype.kind not in "iu":
            raise EgsflowError("labels must be integers")
        ones = np.ones(len(array), np.int32)
        return Posteriors(ones, array.astype(np.int32), np.full(len(array), weights, np.float32))


def read_posteriors(reader: Reader) -> Posteriors:
    if isinstance(reader, TextReader):
        return _parse_line(reader.line())
    assert isinstance(reader, BinaryReader)
    num_frames = reader.count()
    if reader.position + num_frames * _ONE_PAIR.itemsize <= len(reader.buffer):
        frames = np.frombuffer(reader.buffer, _ONE_PAIR, num_frames, reader.position)
        if (frames["start"] == _ONE_PAIR_START).all() and (frames["size"] == 4).all():
            reader.position += frames.nbytes
            return Posteriors.from_labels(frames["label"], frames["weight"])
    try:
        return Posteriors.from_pairs([reader.pairs(reader.count()) for _ in range(num_frames)])
    except TruncatedError:
        raise
    except FormatError as error:
        raise FormatError(f"{error}; {_ALIGNMENT_HINT}") from None


def _parse_line(line: bytes) -> Posteriors:
    words = line.split()
    if (
        len(words) % 4 == 0
        and set(words[::4]) <= {b"["}
        and set(words[3::4]) <= {b"]"}
        and line.count(b"[") * 4 == len(words)
    ):
        return Posteriors.from_labels(parse_integers(words[1::4]), parse_reals(words[2::4]))
    *frames, rest = (frame.split() for frame in line.split(b"]"))
    if rest or any(frame[:1] != [b"["] for frame in frames):
        raise FormatError(f"expected [ label weight ... ] for each frame; {_ALIGNMENT_HINT}")
    return Posteriors.from_pairs([parse_pairs(frame[1:]) for frame in frames])
