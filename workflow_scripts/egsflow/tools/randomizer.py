"""Utterances with per-frame posteriors in, shuffled single-frame nnet2 examples out."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from fractions import Fraction
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from egsflow.compute.randomness import Purpose, SeededRandom
from egsflow.compute.read_ahead import read_ahead
from egsflow.corpus.arrays import string_array
from egsflow.errors import EgsflowError
from egsflow.kaldi.egs import kinds, nnet2
from egsflow.kaldi.egs.nnet2 import Nnet2Example
from egsflow.kaldi.io.table_writer import make_record
from egsflow.kaldi.io.token_writers import BinaryWriter, object_writer
from egsflow.kaldi.labels.posteriors import Pairs, Posteriors
from egsflow.kaldi.matrix.compression import CompressedMatrix, compress_each
from egsflow.kaldi.matrix.formats import Matrix, check_finite
from egsflow.kaldi.matrix.frames import FrameStore, Numbers, check_context
from egsflow.wording import as_bytes, as_text

_VALUES_PER_BATCH = 1 << 19


class FrameRandomizer:
    """Add utterances, then iterate over (key, example).

    Give exactly one of `num_samples` and `num_epochs`, which may be a fraction. Each sweep visits
    every frame once, in a new order that depends only on `seed` and on what was added.
    """

    def __init__(
        self,
        left_context: int = 0,
        right_context: int = 0,
        *,
        num_samples: int | None = None,
        num_epochs: float | None = None,
        seed: int = 0,
    ) -> None:
        check_context(left_context, right_context)
        amounts = [amount for amount in (num_samples, num_epochs) if amount is not None]
        if len(amounts) != 1 or not 0 < amounts[0] < math.inf:
            raise EgsflowError("give exactly one of num_samples and num_epochs, above zero")
        self._left, self._right, self._seed = left_context, right_context, seed
        self._num_samples, self._num_epochs = num_samples, num_epochs
        self._store = FrameStore()
        self._ids: list[bytes] = []
        self._posteriors: list[Posteriors] = []
        self._endings: list[bytes] = []
        self._vector_size: int | None = None

    def add(
        self,
        utterance: str,
        features: ArrayLike,
        posteriors: Sequence[Pairs] | Sequence[int] | NDArray[np.integer] | Posteriors,
        speaker_vector: ArrayLike = (),
    ) -> None:
        """`posteriors` has, for each frame, one label or a list of (label, weight)."""
        try:
            make_record(as_bytes(utterance), b"")
            matrix, labels = _as_matrix(features), _as_posteriors(posteriors)
            if len(labels) != matrix.shape[0]:
                raise EgsflowError(f"it has {matrix.shape[0]} frames, but {len(labels)} posteriors")
            vector = np.asarray(speaker_vector, np.float32)
            if self._vector_size not in (None, vector.size):
                raise EgsflowError(
                    f"its speaker vector has {vector.size} values, not {self._vector_size}"
                )
            if not np.isfinite(vector).all():
                raise EgsflowError("its speaker vector holds NaN or Inf")
            self._store.add(matrix)
        except EgsflowError as error:
            raise EgsflowError(f"utterance {utterance}: {error}") from None
        ending = BinaryWriter()
        nnet2.write_after_frames(ending, self._left, vector)
        self._vector_size = vector.size
        self._ids.append(as_bytes(utterance))
        self._posteriors.append(labels)
        self._endings.append(ending.value())

    def __len__(self) -> int:
        if self._num_samples is not None:
            return int(self._num_samples) if self._store.num_frames else 0
        # Through its decimal form, so that 0.29 epochs of 100 frames are 29, not 28.
        return int(Fraction(str(self._num_epochs)) * self._store.num_frames)

    def __iter__(self) -> Iterator[tuple[str, Nnet2Example]]:
        for records in record_batches(self):
            for key, example in map(kinds.decode_record, records):
                assert isinstance(example, Nnet2Example)
                yield as_text(key), example

    def _frame_batches(self) -> Iterator[NDArray[np.int64]]:
        total, num_frames = len(self), self._store.num_frames
        step = _VALUES_PER_BATCH // ((self._left + 1 + self._right) * self._store.dim) + 1
        for sweep, done in enumerate(range(0, total, num_frames)):
            order = SeededRandom(self._seed, Purpose.SWEEP, sweep).permutation(num_frames)
            order = order[: total - done]
            yield from (order[first : first + step] for first in range(0, len(order), step))


def record_batches(randomizer: FrameRandomizer, threads: int = 1) -> Iterator[list[bytes]]:
    """The examples as binary records, without making an object of each."""
    if not len(randomizer):
        return
    store = randomizer._store
    ids, endings = string_array(randomizer._ids), string_array(randomizer._endings)
    openings = _openings(randomizer._posteriors)

    def records(frames: Numbers) -> list[bytes]:
        utterances, times = store.locate(frames)
        matrices = compress_each(store.cut(utterances, times, randomizer._left, randomizer._right))
        rows = matrices.view(f"V{matrices.shape[1]}").ravel().tolist()
        columns = ids[utterances], times.tolist(), openings(frames), rows, endings[utterances]
        return list(map(b"%b-%d %b%b%b".__mod__, zip(*columns, strict=True)))

    work = (partial(records, frames) for frames in randomizer._frame_batches())
    yield from read_ahead(work, 2 * (threads - 1), threads)


def _openings(posteriors: list[Posteriors]) -> Callable[[Numbers], Iterable[bytes]]:
    """For some frames, what stands before the matrix in their records."""
    counts, labels, weights = (
        np.concatenate([getattr(each, column) for each in posteriors])
        for column in ("counts", "labels", "weights")
    )
    if (counts == 1).all() and (weights == 1).all() and labels.max() < len(labels) // 4:
        texts = string_array([_opening((label, 1)) for label in range(labels.max() + 1)])
        return lambda frames: texts[labels[frames]]
    ends = np.cumsum(counts, dtype=np.int64)

    def of_frames(frames: Numbers) -> Iterator[bytes]:
        for span in map(slice, (ends[frames] - counts[frames]).tolist(), ends[frames].tolist()):
            yield _opening(*zip(labels[span].tolist(), weights[span].tolist(), strict=True))

    return of_frames


@lru_cache(maxsize=1 << 16)
def _opening(*pairs: tuple[int, float]) -> bytes:
    writer = object_writer(text=False)
    nnet2.write_before_frames(writer, [list(pairs)])
    return writer.value()


def _as_matrix(features: ArrayLike) -> Matrix:
    matrix = (
        features if isinstance(features, CompressedMatrix) else np.asarray(features, np.float32)
    )
    if len(matrix.shape) != 2 or (matrix.shape[0] and not matrix.shape[1]):
        raise EgsflowError(f"features must have the shape (frames, dim), not {matrix.shape}")
    check_finite(matrix)
    return matrix


def _as_posteriors(posteriors: Any) -> Posteriors:
    if isinstance(posteriors, Posteriors):
        return posteriors
    if len(posteriors) and np.ndim(posteriors[0]) == 0:
        return Posteriors.from_labels(posteriors)
    return Posteriors.from_pairs(posteriors)
