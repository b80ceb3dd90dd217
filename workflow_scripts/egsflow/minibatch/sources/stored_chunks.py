"""The chunks of one archive: from its ark file or, by the plan, from the features."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from egsflow.corpus.utterances import UtteranceReader
from egsflow.egs_dir import layout
from egsflow.egs_dir.archive_set import ArchiveSetView
from egsflow.errors import EgsflowError
from egsflow.kaldi.egs import nnet3
from egsflow.kaldi.egs.xvector import ChunkCoding, RecordTemplate, chunk_parts
from egsflow.kaldi.io.locations import Location
from egsflow.kaldi.matrix.features import FeatureFiles
from egsflow.kaldi.matrix.formats import Matrix, check_finite, copy_rows
from egsflow.minibatch.source import Indexes
from egsflow.plan.chunks import Chunks
from egsflow.plan.store import Plan
from egsflow.wording import as_text


@dataclass
class ChunkBatch:
    keys: list[bytes]
    features: NDArray[np.float32]
    labels: NDArray[np.int64]


class StoredChunks:
    def __init__(self, view: ArchiveSetView, place: int, files: FeatureFiles) -> None:
        self._index, self._files = view.index(place), files
        self._path = str(view.path(place, "ark"))
        self._shape = (view.lengths[place], view.dim)
        first, _, num_labels = self._parse(0)
        self._frame = RecordTemplate(*self._shape, num_labels, not isinstance(first, np.ndarray))

    def _parse(self, place: int) -> tuple[Matrix, int, int]:
        location = Location(self._path, int(self._index.offsets[place]))
        try:
            matrix, label, num_labels = chunk_parts(self._files.parse(location, nnet3.read_example))
            check_finite(matrix)
            if matrix.shape != self._shape:
                raise EgsflowError(f"its shape is {matrix.shape}, not the archive's {self._shape}")
        except EgsflowError as error:
            raise self._error(place, error) from None
        return matrix, label, num_labels

    def _error(self, place: int, problem: object) -> EgsflowError:
        where = f"{self._path} at byte {self._index.offsets[place]}"
        key = as_text(self._index.keys[place])
        return EgsflowError(f"example {key} in {where}: {problem}; run `egsflow verify`")

    def read(self, places: Indexes) -> ChunkBatch:
        keys = [self._index.keys[place] for place in places.tolist()]
        # Each record from the space after its key on.
        starts = np.maximum(self._index.offsets[places] - 1, 0).tolist()
        records = self._files.read_each(self._path, starts, self._frame.size)
        decoded = (
            self._frame.decode(records) if len(records) == len(keys) * self._frame.size else None
        )
        features, labels = decoded or self._parse_each(places)
        for place, key, label in zip(places.tolist(), keys, labels.tolist(), strict=True):
            if not key.endswith(b"-%d" % label):
                raise self._error(place, f"the record there has the label {label}")
        return ChunkBatch(keys, features, labels)

    def _parse_each(self, places: Indexes) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
        """The general way, for records of another form and for naming a damaged one."""
        parts = [self._parse(place) for place in places.tolist()]
        return np.stack([np.asarray(part[0]) for part in parts]), np.array(
            [part[1] for part in parts]
        )


class PlannedChunks:
    """Gives the values that dumping the chunks and reading them back would."""

    def __init__(self, chunks: Chunks, plan: Plan, egs_dir: Path, files: FeatureFiles) -> None:
        self._chunks, self._dim = chunks, plan.feat_dim
        self._coding = ChunkCoding(plan.settings.compress, plan.settings.requantize)
        self._reader = UtteranceReader(chunks.utterances, egs_dir / layout.PIPE_CACHE, files)

    def read(self, places: Indexes) -> ChunkBatch:
        chunks, stretches = self._chunks[places], None
        try:
            if not self._coding.compress or self._coding.slices_cm(chunks.length):
                stretches = self._reader.read_stretches(
                    chunks.rows, chunks.starts, (chunks.length, self._dim)
                )
            features = stretches.decode() if stretches else self._read_one_by_one(chunks)
        finally:
            # After the reads, so that a change during them counts too, and explains their error.
            chunks.utterances.require_unchanged(chunks.rows)
        return ChunkBatch(chunks.keys(), features, chunks.labels.astype(np.int64))

    def _read_one_by_one(self, chunks: Chunks) -> NDArray[np.float32]:
        coding, length = self._coding, chunks.length
        features = np.empty((len(chunks), length, self._dim), np.float32)
        for row, start, out in zip(
            chunks.rows.tolist(), chunks.starts.tolist(), features, strict=True
        ):
            try:
                matrix, first = self._reader.open_chunk(row, self._dim, start, length)
                if coding.compress and not coding.slices(matrix, length):
                    matrix, first = coding.cut(matrix, first, length), 0
            except EgsflowError as error:
                raise self._reader.blame(row, error) from None
            copy_rows(matrix, first, out)
        return features
