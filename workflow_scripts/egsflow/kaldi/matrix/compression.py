"""Kaldi's compressed matrices: CM, CM2 and CM3."""

import importlib
import math
import struct
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from egsflow.errors import EgsflowError

HEADER = struct.Struct("<ffii")
CM_START = np.dtype([("token", "S3"), ("scale", "<f4", 2), ("rows", "<i4"), ("columns", "<i4")])
BY_COLUMN, TWO_BYTE, ONE_BYTE = "CM", "CM2", "CM3"
MAX_TWO_BYTE_ROWS = 8
PERCENTILE_BYTES = 8
# Decoding multiplies the range by up to 128, in float32.
LARGEST_VALUE = 1e36
_RANGE_OVERFLOWS = "cannot compress a matrix whose range of values overflows a float"


@cache
def load_kernels() -> Any:
    """Importing Numba takes half a second, which a job that only slices never pays."""
    return importlib.import_module("egsflow.kaldi.matrix.kernels")


def data_size(form: str, rows: int, columns: int) -> int:
    """The bytes after the header."""
    if form == BY_COLUMN:
        return columns * (PERCENTILE_BYTES + rows)
    return rows * columns * (2 if form == TWO_BYTE else 1)


def fresh_form(rows: int) -> str:
    return BY_COLUMN if rows > MAX_TWO_BYTE_ROWS else TWO_BYTE


@dataclass(slots=True)
class CompressedMatrix:
    """A matrix as Kaldi stores it. `numpy.asarray(matrix)` gives Kaldi's values, bit for bit."""

    form: str
    minimum: float
    range: float
    shape: tuple[int, int]
    data: bytes

    def __repr__(self) -> str:
        return f"CompressedMatrix(form={self.form!r}, shape={self.shape})"

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        values = np.empty(self.shape, np.float32)
        decode_rows(self, 0, values)
        return np.asarray(values, dtype)


def column_codes(matrix: CompressedMatrix) -> NDArray[np.uint8]:
    """The (columns, rows) codes of a CM matrix."""
    rows, columns = matrix.shape
    return np.ndarray((columns, rows), np.uint8, matrix.data, PERCENTILE_BYTES * columns)


def _row_codes(matrix: CompressedMatrix) -> np.ndarray:
    return np.ndarray(matrix.shape, "<u2" if matrix.form == TWO_BYTE else "u1", matrix.data)


def header_bytes(matrix: CompressedMatrix, rows: int) -> bytes:
    """The token and header that `rows` rows of the matrix would have."""
    header = HEADER.pack(matrix.minimum, matrix.range, rows, matrix.shape[1])
    return b"%b %b" % (matrix.form.encode(), header)


def decode_rows(matrix: CompressedMatrix, first: int, out: NDArray[np.float32]) -> None:
    if matrix.form == BY_COLUMN:
        data = np.frombuffer(matrix.data, np.uint8)
        load_kernels().decode(data, matrix.minimum, matrix.range, matrix.shape[0], first, out)
        return
    with np.errstate(all="ignore"):
        step = np.float32(matrix.range * (1.0 / (65535.0 if matrix.form == TWO_BYTE else 255.0)))
        np.multiply(_row_codes(matrix)[first : first + len(out)], step, out=out)
        out += np.float32(matrix.minimum)


@dataclass
class Stretches:
    """Equally long runs of rows of many CM matrices, for work on all at once."""

    data: NDArray[np.uint8]
    places: NDArray[np.int64]
    """Each one's offset of the matrix's data, the matrix's rows, and the first row wanted."""
    starts: np.ndarray
    """Each matrix's `CM_START`."""
    shape: tuple[int, int]

    @staticmethod
    def find(
        store: bytes, offsets: ArrayLike, rows: ArrayLike, firsts: ArrayLike, shape: tuple[int, int]
    ) -> "Stretches | None":
        """None unless finite CM matrices of those sizes stand at `offsets`, and hold the runs."""
        data, (length, columns) = np.frombuffer(store, np.uint8), shape
        places = np.stack(np.broadcast_arrays(offsets, rows, firsts), 1, dtype=np.int64)
        offset, size, first = places.T
        starts = runs_of(data, CM_START.itemsize)[offset].view(CM_START)[:, 0]
        offset += CM_START.itemsize
        is_right = (
            (starts["token"] == b"CM ") & (starts["rows"] == size) & (starts["columns"] == columns)
        )
        is_right &= (np.abs(starts["scale"]) < LARGEST_VALUE / 2).all(1)
        # The kernel does not check its indexes.
        is_right &= (first >= 0) & (first + length <= size)
        is_right &= offset + columns * (PERCENTILE_BYTES + size) <= len(data)
        return Stretches(data, places, starts, shape) if is_right.all() else None

    def decode(self) -> NDArray[np.float32]:
        values = np.empty((len(self.places), *self.shape), np.float32)
        load_kernels().decode_each(self.data, self.places, self.starts["scale"].copy(), values)
        return values

    def crop_into(self, buffer: NDArray[np.uint8], targets: NDArray[np.int64]) -> None:
        """Write the binary form of `crop` of each at its target."""
        (length, columns), (offset, size, first) = self.shape, self.places.T
        starts, percentiles = self.starts.copy(), PERCENTILE_BYTES * columns
        starts["rows"] = length
        runs_of(buffer, CM_START.itemsize)[targets] = starts.view(np.uint8).reshape(len(starts), -1)
        targets = targets + CM_START.itemsize
        runs_of(buffer, percentiles)[targets] = runs_of(self.data, percentiles)[offset]
        sources = (offset + percentiles + first)[:, None] + size[:, None] * np.arange(columns)
        codes = runs_of(self.data, length)[sources].reshape(len(starts), -1)
        runs_of(buffer, columns * length)[targets + percentiles] = codes


def runs_of(data: NDArray[np.uint8], size: int) -> NDArray[np.uint8]:
    """A view whose row N is the `size` bytes from N on."""
    return np.ndarray((len(data) - size + 1, size), np.uint8, data.data, 0, (1, 1))


def crop(matrix: CompressedMatrix, rows: range, columns: range) -> CompressedMatrix:
    """Part of a matrix with exactly the stored values: the same headers, fewer codes."""
    row_slice, column_slice = slice(rows.start, rows.stop), slice(columns.start, columns.stop)
    if matrix.form == BY_COLUMN:
        data = matrix.data[PERCENTILE_BYTES * columns.start : PERCENTILE_BYTES * columns.stop]
        data += column_codes(matrix)[column_slice, row_slice].tobytes()
    else:
        data = _row_codes(matrix)[row_slice, column_slice].tobytes()
    shape = (len(rows), len(columns))
    return CompressedMatrix(matrix.form, matrix.minimum, matrix.range, shape, data)


def compress(values: ArrayLike) -> CompressedMatrix:
    """What Kaldi's automatic compression makes of a matrix."""
    array = np.require(values, np.float32, ["C", "A", "W"])
    if array.ndim != 2 or array.size == 0:
        raise EgsflowError(f"cannot compress an array of shape {array.shape}")
    if not np.isfinite(array).all():
        raise EgsflowError("cannot compress a matrix with NaN or Inf")
    rows, columns = array.shape
    form = fresh_form(rows)
    data = np.empty(data_size(form, rows, columns), np.uint8)
    minimum, span = load_kernels().compress(array, form == TWO_BYTE, data)
    if not math.isfinite(span):
        raise EgsflowError(_RANGE_OVERFLOWS)
    return CompressedMatrix(form, minimum, span, (rows, columns), data.tobytes())


def requantize(matrix: CompressedMatrix, first: int, count: int) -> CompressedMatrix:
    """What Kaldi gets by decoding `count` rows and compressing them afresh."""
    rows, columns = matrix.shape
    if matrix.form == fresh_form(count) == BY_COLUMN:
        old = np.frombuffer(matrix.data, np.uint8)
        new = np.empty(data_size(BY_COLUMN, count, columns), np.uint8)
        minimum, span = load_kernels().requantize(
            old, matrix.minimum, matrix.range, rows, columns, first, count, new
        )
        if math.isfinite(span):
            return CompressedMatrix(BY_COLUMN, minimum, span, (count, columns), new.tobytes())
    values = np.empty((count, columns), np.float32)
    decode_rows(matrix, first, values)
    return compress(values)


def compress_each(matrices: NDArray[np.float32]) -> list[bytes]:
    """The binary form of `compress` of each of a stack of finite matrices."""
    count, rows, columns = matrices.shape
    form = fresh_form(rows)
    token, size = form.encode() + b" ", data_size(form, rows, columns)
    headers, data = np.empty((count, 2), np.float32), np.empty((count, size), np.uint8)
    load_kernels().compress_each(matrices, form == TWO_BYTE, headers, data)
    if not np.isfinite(headers).all():
        raise EgsflowError(_RANGE_OVERFLOWS)
    raw, starts = data.tobytes(), range(0, count * size, size)
    return [
        token + HEADER.pack(minimum, span, rows, columns) + raw[start : start + size]
        for (minimum, span), start in zip(headers.tolist(), starts, strict=True)
    ]
