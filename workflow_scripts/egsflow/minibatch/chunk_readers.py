"""The chunks of one archive: from its ark file or, by the plan, from the features."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from egsflow.archives.directory import ArchiveSetView
from egsflow.errors import EgsflowError
from egsflow.kaldi import nnet3
from egsflow.kaldi.features import FeatureFiles
from egsflow.kaldi.locations import Location
from egsflow.kaldi.matrices import Matrix, check_finite, copy_rows
from egsflow.kaldi.xvector import ChunkCoding, RecordFrame, chunk_parts
from egsflow.minibatch.source import Places
from egsflow.plan import layout
from egsflow.plan.chunks import Chunks
from egsflow.plan.model import Plan
from egsflow.plan.utterances import UtteranceReader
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
        try:
            first, _, num_labels = self._parse(0)
        except EgsflowError as error:
            raise self._error(0, error) from None
        self._frame = RecordFrame(*self._shape, num_labels, not isinstance(first, np.ndarray))

    def _parse(self, place: int) -> tuple[Matrix, int, int]:
        location = Location(self._path, int(self._index.offsets[place]))
        matrix, label, num_labels = chunk_parts(self._files.parse(location, nnet3.read_example))
        if matrix.shape != self._shape:
            raise EgsflowError(f"its shape is {matrix.shape}, not the archive's {self._shape}")
        return matrix, label, num_labels

    def _error(self, place: int, problem: object) -> EgsflowError:
        where = f"{self._path} at byte {self._index.offsets[place]}"
        key = as_text(self._index.keys[place])
        return EgsflowError(f"example {key} in {where}: {problem}; run `egsflow verify`")

    def read(self, places: Places) -> ChunkBatch:
        keys = [self._index.keys[place] for place in places.tolist()]
        features, labels = np.empty((len(keys), *self._shape), np.float32), []
        offsets, frame = self._index.offsets[places].tolist(), self._frame
        for place, key, offset, out in zip(places, keys, offsets, features, strict=True):
            start = max(offset - len(key) - 1, 0)
            record = self._files.read_up_to(self._path, start, len(key) + frame.size)
            try:
                # A record of another form, or a damaged one, takes the general parser.
                matrix, label = frame.contents(record, len(key)) or self._parse(place)[:2]
                if not record.startswith(key) or not key.endswith(b"-%d" % label):
                    raise EgsflowError("the record there has another key or label")
                check_finite(matrix)
            except EgsflowError as error:
                raise self._error(place, error) from None
            copy_rows(matrix, 0, out)
            labels.append(label)
        return ChunkBatch(keys, features, np.array(labels, np.int64))


class PlannedChunks:
    """Gives the values that dumping the chunks and reading them back would."""

    def __init__(self, chunks: Chunks, plan: Plan, egs_dir: Path, files: FeatureFiles) -> None:
        self._chunks, self._dim = chunks, plan.feat_dim
        self._coding = ChunkCoding(plan.settings.compress, plan.settings.requantize)
        self._reader = UtteranceReader(chunks.utterances, egs_dir / layout.PIPE_CACHE, files)

    def read(self, places: Places) -> ChunkBatch:
        chunks, coding = self._chunks[places], self._coding
        length = chunks.length
        features = np.empty((len(chunks), length, self._dim), np.float32)
        try:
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
        finally:
            # After the reads, so that a change during them counts too, and explains their error.
            chunks.utterances.require_unchanged(chunks.rows)
        return ChunkBatch(chunks.keys(), features, chunks.labels.astype(np.int64))
