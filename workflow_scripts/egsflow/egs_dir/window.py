"""Filling a buffer with the records of a stretch of an archive."""

import numpy as np
from numpy.typing import NDArray

from egsflow.corpus.utterances import UtteranceReader
from egsflow.errors import EgsflowError
from egsflow.kaldi.egs.xvector import ChunkCoding, RecordTemplate
from egsflow.kaldi.matrix.formats import matrix_bytes
from egsflow.plan.chunks import Chunks

# Few enough that their utterances stay in the processor's cache.
_AT_ONCE = 32


class WindowFiller:
    def __init__(
        self, reader: UtteranceReader, frame: RecordTemplate, coding: ChunkCoding, dim: int
    ) -> None:
        self._reader, self._frame, self._coding, self._dim = reader, frame, coding, dim

    def fill(self, buffer: memoryview, chunks: Chunks, keys: list[bytes]) -> None:
        places = self._write_frames(buffer, chunks, keys)
        utterances, length = chunks.utterances, chunks.length
        # In file order, so that reads go forward.
        order = np.lexsort(
            (chunks.rows, utterances.offsets[chunks.rows], utterances.source_numbers[chunks.rows])
        )
        target = np.frombuffer(buffer, np.uint8)
        for first in range(0, len(order), _AT_ONCE):
            group, stretches = order[first : first + _AT_ONCE], None
            if self._coding.slices_cm(length):
                stretches = self._reader.read_stretches(
                    chunks.rows[group], chunks.starts[group], (length, self._dim)
                )
            if stretches:
                stretches.crop_into(target, places[group])
            else:
                self._write_one_by_one(buffer, chunks[group], places[group])

    def _write_frames(
        self, buffer: memoryview, chunks: Chunks, keys: list[bytes]
    ) -> NDArray[np.int64]:
        """Write all but the matrices, and return where those go."""
        frame, places, position = self._frame, [], 0
        for key, label in zip(keys, chunks.labels.tolist(), strict=True):
            place = position + len(key) + len(frame.head)
            buffer[position:place] = key + frame.head
            position += len(key) + frame.size
            buffer[place + frame.matrix_size : position] = frame.tail(label)
            places.append(place)
        return np.array(places)

    def _write_one_by_one(
        self, buffer: memoryview, chunks: Chunks, places: NDArray[np.int64]
    ) -> None:
        columns = chunks.rows.tolist(), chunks.starts.tolist(), places.tolist()
        for row, start, place in zip(*columns, strict=True):
            try:
                matrix, first = self._reader.open_chunk(row, self._dim, start, chunks.length)
                chunk = self._coding.cut(matrix, first, chunks.length)
            except EgsflowError as error:
                raise self._reader.blame(row, error) from None
            buffer[place : place + self._frame.matrix_size] = matrix_bytes(chunk)
