"""The one way to read chunks of utterances: as values, or in the form that an archive stores.

Plain CM and float matrices are read in groups. Any other utterance takes the slow way alone, and
that way names its fault, if it has one.
"""

import os
from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray

from egsflow.compute.array_types import Bytes, Floats, Numbers
from egsflow.compute.read_ahead import read_ahead
from egsflow.corpus.utterances import UtteranceReader
from egsflow.errors import EgsflowError
from egsflow.kaldi.egs.xvector import LENGTH_TOLERANCE, ChunkCoding, fitted_start
from egsflow.kaldi.io.locations import WHOLE
from egsflow.kaldi.io.token_readers import BINARY_MARK
from egsflow.kaldi.matrix import compression, formats
from egsflow.kaldi.matrix.compression import CompressedChunks, runs_of
from egsflow.kaldi.matrix.features import MAX_WHOLE_READ, PagedMatrix
from egsflow.kaldi.matrix.formats import Matrix

Integers = NDArray[np.integer]
Chunks = CompressedChunks | Floats

# Few enough that their utterances stay in the processor's cache, and their files open.
_AT_ONCE = min(128, os.sysconf("SC_OPEN_MAX") // 8)
_MARK = len(BINARY_MARK)
_HEADER_BYTES = _MARK + formats.MAX_HEADER_BYTES


def _are_ordinary(values: Floats) -> NDArray[np.bool_]:
    """Neither NaN nor huge, told in one pass."""
    flat = values.reshape(len(values), -1)
    with np.errstate(all="ignore"):
        return np.asarray(np.isfinite(np.vecdot(flat, flat)))


class ChunkReader:
    """Threads may share one. A chunk is a row of the utterance table, a start and a length."""

    def __init__(
        self, reader: UtteranceReader, dim: int, coding: ChunkCoding, repeats: bool = False
    ) -> None:
        """With `repeats`, an utterance that is too short fills its chunk by starting again."""
        self._reader, self._dim, self._coding, self._repeats = reader, dim, coding, repeats
        self._expects_cm = True

    def decode(self, rows: Integers, starts: Integers, out: Floats) -> Integers:
        """The values that encoding the chunks and decoding them gives. Returns the real starts."""
        coding, length = self._coding, out.shape[1]
        is_left, real_starts = np.ones(len(rows), bool), starts.copy()
        for indexes, chunks, firsts in self._groups(rows, starts, length, out):
            is_sliced = isinstance(chunks, CompressedChunks) and coding.slices(length)
            if coding.compress and not is_sliced:
                encoded = self._encoded(chunks, len(indexes), length)
                offsets = np.arange(0, encoded.size, encoded.shape[1])
                chunks = CompressedChunks(
                    encoded.ravel(), offsets, 0 * offsets, (length, self._dim)
                )
            if isinstance(chunks, CompressedChunks):
                chunks.decode(out, indexes)
            elif not np.may_share_memory(chunks, out):
                out[indexes] = chunks
            is_left[indexes], real_starts[indexes] = False, firsts
        for index, chunk, first in self._singles(rows, starts, length, is_left):
            formats.copy_rows(chunk, 0, out[index])
            real_starts[index] = first
        return real_starts

    def encode(
        self,
        rows: Integers,
        starts: Integers,
        length: int,
        out: Bytes,
        offsets: Numbers,
        threads: int = 1,
    ) -> int:
        """Write each chunk's matrix at its offset. Returns how many moved back to fit."""
        table = self._reader.utterances
        # In file order, so that reads go forward.
        order = np.lexsort((rows, table.offsets[rows], table.source_numbers[rows]))
        parts = (
            partial(self._encode, rows[own], starts[own], length, out, offsets[own])
            for own in np.array_split(order, threads)
        )
        return sum(read_ahead(parts, threads - 1, threads))

    def _encode(
        self, rows: Integers, starts: Integers, length: int, out: Bytes, offsets: Numbers
    ) -> int:
        is_left, moved = np.ones(len(rows), bool), 0
        for indexes, chunks, firsts in self._groups(rows, starts, length):
            encoded = self._encoded(chunks, len(indexes), length)
            runs_of(out, encoded.shape[1])[offsets[indexes]] = encoded
            is_left[indexes] = False
            moved += int((firsts != starts[indexes]).sum())
        for index, chunk, first in self._singles(rows, starts, length, is_left):
            matrix = formats.matrix_bytes(chunk)
            out.data[offsets[index] : offsets[index] + len(matrix)] = matrix
            moved += first != starts.item(index)
        return moved

    def _encoded(self, chunks: Chunks, count: int, length: int) -> Bytes:
        coding = self._coding
        if isinstance(chunks, CompressedChunks):
            if coding.slices(length):
                return chunks.sliced()
            values = np.empty((count, length, self._dim), np.float32)
            chunks.decode(values, np.arange(len(values)))
            chunks = values
        return compression.compress_each(chunks) if coding.compress else formats.fm_each(chunks)

    def _groups(
        self, rows: Integers, starts: Integers, length: int, out: Floats | None = None
    ) -> Iterator[tuple[Numbers, Chunks, Numbers]]:
        """Groups of one stored form, with the frames at which their chunks really start.

        Neighbouring chunks of floats are read straight into their places in `out`.
        """
        table, files, dim = self._reader.utterances, self._reader.files, self._dim
        is_plain = np.full(len(rows), length > compression.MAX_TWO_BYTE_ROWS)
        is_plain &= table.frames[rows] >= length
        if len(table.bounds):
            is_plain &= (table.bounds[rows] == WHOLE).all(1)
        plain = np.flatnonzero(is_plain)
        for begin in range(0, len(plain), _AT_ONCE):
            indexes = plain[begin : begin + _AT_ONCE]
            paths = self._reader.paths[table.source_numbers[rows[indexes]]]
            offsets, listed = table.offsets[rows[indexes]], table.frames[rows[indexes]].astype(int)
            # A chunk of CM spans nearly all of the matrix, which one read gets with its header.
            sizes = _MARK + compression.binary_size("CM", listed + LENGTH_TOLERANCE, dim)
            sizes[sizes > MAX_WHOLE_READ] = _HEADER_BYTES
            is_whole_read = self._expects_cm
            data, at, got = files.read_each(
                paths, offsets, np.where(is_whole_read, sizes, _HEADER_BYTES)
            )
            is_binary = (got >= _HEADER_BYTES) & (runs_of(data, _MARK)[at] == [*BINARY_MARK]).all(1)
            cm_rows = compression.cm_rows(data, at + _MARK, dim) * is_binary
            fm_rows = formats.fm_rows(data, at + _MARK, dim) * is_binary
            self._expects_cm = bool(cm_rows.any())
            if cm_rows.any() and not is_whole_read:
                data, at, got = files.read_each(paths, offsets, np.where(cm_rows, sizes, 0))
                cm_rows[cm_rows > 0] = compression.cm_rows(data, at[cm_rows > 0] + _MARK, dim)
            firsts = np.minimum(starts[indexes], cm_rows + fm_rows - length)
            fits = (abs(cm_rows + fm_rows - listed) <= LENGTH_TOLERANCE) & (firsts >= 0)

            is_whole = got >= _MARK + compression.binary_size("CM", cm_rows, dim)
            if (own := fits & (cm_rows > 0) & is_whole).any():
                chunks = CompressedChunks(data, at[own] + _MARK, firsts[own], (length, dim))
                yield indexes[own], chunks, firsts[own]
            if (own := fits & (fm_rows > 0)).any():
                offsets = offsets + _MARK + formats.FM_START.itemsize + 4 * dim * firsts
                sizes, into = np.full(own.sum(), 4 * dim * length), None
                if out is not None and own.all() and indexes[-1] - indexes[0] < len(indexes):
                    into = out[indexes[0] : indexes[-1] + 1]
                data, _, got = files.read_each(paths[own], offsets[own], sizes, into)
                values = data.view("<f4").reshape(-1, length, dim)
                own[own] = is_good = (got == sizes) & _are_ordinary(values)
                if own.any():
                    yield indexes[own], values if is_good.all() else values[is_good], firsts[own]

    def _singles(
        self, rows: Integers, starts: Integers, length: int, is_left: NDArray[np.bool_]
    ) -> Iterator[tuple[int, Matrix, int]]:
        """Each chunk's index, its matrix as an archive stores it, and where it really starts."""
        open_row = -1
        for index in np.flatnonzero(is_left).tolist():
            row = rows.item(index)
            try:
                if row != open_row:
                    matrix, open_row = self._reader.open(row, self._dim), row
                own = min(length, matrix.shape[0] or length) if self._repeats else length
                first = fitted_start(starts.item(index), own, matrix.shape[0])
                if isinstance(matrix, PagedMatrix):
                    chunk = self._coding.cut(matrix.load(first, own), 0, own)
                else:
                    chunk = self._coding.cut(matrix, first, own)
                if own < length:
                    chunk = np.resize(np.asarray(chunk), (length, self._dim))
            except EgsflowError as error:
                raise self._reader.blame(row, error) from None
            yield index, chunk, first
