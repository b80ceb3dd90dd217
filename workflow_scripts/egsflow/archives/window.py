"""Filling a buffer with the records of a stretch of an archive."""

import numpy as np
from numpy.typing import NDArray

from egsflow.errors import EgsflowError
from egsflow.kaldi import compression
from egsflow.kaldi.compression import CompressedMatrix
from egsflow.kaldi.matrices import Matrix, matrix_bytes
from egsflow.kaldi.xvector import ChunkCoding, RecordFrame
from egsflow.plan.chunks import Chunks
from egsflow.plan.utterances import UtteranceReader


class WindowFiller:
    def __init__(
        self, reader: UtteranceReader, frame: RecordFrame, coding: ChunkCoding, dim: int
    ) -> None:
        self._reader, self._frame, self._coding, self._dim = reader, frame, coding, dim

    def fill(self, buffer: memoryview, chunks: Chunks, keys: list[bytes]) -> None:
        places = self._write_frames(buffer, chunks, keys)
        utterances, length = chunks.utterances, chunks.length
        # In file order, so that reads go forward and each utterance is read once.
        order = np.lexsort(
            (chunks.rows, utterances.offsets[chunks.rows], utterances.source_numbers[chunks.rows])
        )
        # codes[place] is the (columns, rows) block of a CM matrix whose codes start at `place`.
        block = self._dim * length
        codes = np.ndarray(
            (max(len(buffer) - block + 1, 0), self._dim, length),
            np.uint8,
            buffer,
            0,
            (1, length, 1),
        )
        columns = (
            chunks.rows[order].tolist(),
            chunks.starts[order].tolist(),
            places[order].tolist(),
        )
        for row, start, place in zip(*columns, strict=True):
            try:
                matrix, first = self._reader.open_chunk(row, self._dim, start, length)
                self._write_matrix(buffer, codes, place, matrix, first)
            except EgsflowError as error:
                raise self._reader.blame(row, error) from None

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

    def _write_matrix(
        self, buffer: memoryview, codes: np.ndarray, place: int, matrix: Matrix, first: int
    ) -> None:
        length = codes.shape[2]
        if isinstance(matrix, CompressedMatrix) and self._coding.slices(matrix, length):
            head = compression.header_bytes(matrix, length)
            head += matrix.data[: compression.PERCENTILE_BYTES * self._dim]
            buffer[place : place + len(head)] = head
            codes[place + len(head)] = compression.column_codes(matrix)[:, first : first + length]
        else:
            chunk = self._coding.cut(matrix, first, length)
            buffer[place : place + self._frame.matrix_size] = matrix_bytes(chunk)
