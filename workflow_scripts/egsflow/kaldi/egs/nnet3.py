"""nnet3 examples."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from egsflow.errors import EgsflowError
from egsflow.kaldi.io.token_readers import (
    BinaryReader,
    FormatError,
    Reader,
    TextReader,
    parse_integers,
)
from egsflow.kaldi.io.token_writers import BinaryWriter, Writer
from egsflow.kaldi.matrix.formats import Matrix, SparseMatrix, read_any_matrix, write_any_matrix
from egsflow.wording import as_bytes

# In binary, an index is one byte if it differs from the one before by a small step in t.
# Otherwise it is this byte and three integers.
_FULL_INDEX = b"\x7f"
_MAX_STEP = 124


@dataclass(eq=False)
class NnetIo:
    """One named input or output of an example.

    Args:
        name: The network's node that it is for, such as "input" or "output".
        indexes: A row (n, t, x) for each row of `features`. `t` is the frame, `n` tells merged
            examples apart, and `x` is usually 0.
        features: A NumPy array, a `CompressedMatrix` or a `SparseMatrix`.

    Example:
        >>> indexes = np.array([(0, t, 0) for t in range(200)])
        >>> chunk = egsflow.NnetIo("input", indexes, np.zeros((200, 30)))
        >>> "input" in egsflow.Nnet3Example([chunk])
        True
    """

    name: str
    indexes: NDArray[np.int32]
    features: Matrix | SparseMatrix


@dataclass(eq=False)
class Nnet3Example:
    """An nnet3 example. `example[name]` is its `NnetIo` of that name; `name in example` works too.

    Args:
        io: The inputs and the outputs.

    Example:
        >>> key, example = next(egsflow.read_egs("ark:example/egs/egs.1.ark"))
        >>> features = np.asarray(example["input"].features)
        >>> [(label, weight)] = example["output"].features.rows[0]
        >>> weight
        1.0
    """

    io: list[NnetIo]

    def __contains__(self, name: str) -> bool:
        return any(io.name == name for io in self.io)

    def __getitem__(self, name: str) -> NnetIo:
        for io in self.io:
            if io.name == name:
                return io
        raise KeyError(name)


def read_indexes(reader: Reader) -> NDArray[np.int32]:
    reader.expect(b"<I1V>")
    count = reader.count()
    if isinstance(reader, TextReader):
        words = []
        for _ in range(count):
            reader.expect(b"<I1>")
            words += [reader.token(), reader.token(), reader.token()]
        return parse_integers(words).reshape(count, 3)
    assert isinstance(reader, BinaryReader)
    reader.require(count)
    runs = []
    last = (0, 0, 0)
    while True:
        full = reader.buffer.find(_FULL_INDEX, reader.position, reader.position + count)
        num_steps = count if full < 0 else full - reader.position
        steps = np.frombuffer(reader.take(num_steps), np.int8)
        if len(steps):
            if steps.max() > _MAX_STEP or steps.min() < -_MAX_STEP:
                raise FormatError("an index vector holds an invalid byte")
            run = np.full((len(steps), 3), last, np.int32)
            run[:, 1] += steps.cumsum(dtype=np.int32)
            runs.append(run)
        if full < 0:
            return np.concatenate(runs) if runs else np.empty((0, 3), np.int32)
        reader.take(1)
        last = (reader.integer(), reader.integer(), reader.integer())
        runs.append(np.array([last], np.int32))
        count -= len(steps) + 1


def write_indexes(writer: Writer, indexes: NDArray[np.int32]) -> None:
    indexes = np.asarray(indexes, np.int64)
    if indexes.ndim != 2 or indexes.shape[1] != 3:
        raise EgsflowError(f"indexes must have the shape (rows, 3), not {indexes.shape}")
    writer.token(b"<I1V>")
    writer.integer(len(indexes))
    if not isinstance(writer, BinaryWriter):
        template = b"<I1> %d %d %d " * len(indexes)
        writer.put(template % tuple(indexes.ravel().tolist()))
        return
    change = indexes.copy()
    change[1:] -= indexes[:-1]
    is_full = (change[:, 0] != 0) | (change[:, 2] != 0) | (abs(change[:, 1]) > _MAX_STEP)
    steps = change[:, 1].astype(np.int8).tobytes()
    done = 0
    for row in np.flatnonzero(is_full).tolist():
        writer.put(steps[done:row] + _FULL_INDEX)
        for value in indexes[row].tolist():
            writer.integer(value)
        done = row + 1
    writer.put(steps[done:])


def read_io(reader: Reader) -> NnetIo:
    reader.expect(b"<NnetIo>")
    io = NnetIo(reader.name(), read_indexes(reader), read_any_matrix(reader))
    _check_rows(io)
    reader.expect(b"</NnetIo>")
    return io


def _check_rows(io: NnetIo) -> None:
    if len(io.features.shape) != 2 or len(io.indexes) != io.features.shape[0]:
        raise FormatError(
            f"{io.name!r} has {len(io.indexes)} indexes for a matrix of shape {io.features.shape}"
        )


def write_name(writer: Writer, name: str) -> None:
    raw = as_bytes(name)
    if raw.split() != [raw]:
        raise EgsflowError(f"the name {name!r} is empty or holds white space")
    writer.token(raw)


def write_io(writer: Writer, io: NnetIo) -> None:
    _check_rows(io)
    writer.token(b"<NnetIo>")
    write_name(writer, io.name)
    write_indexes(writer, io.indexes)
    write_any_matrix(writer, io.features)
    writer.token(b"</NnetIo>")


def read_example(reader: Reader) -> Nnet3Example:
    reader.expect(b"<Nnet3Eg>", b"<NumIo>")
    example = Nnet3Example([read_io(reader) for _ in range(reader.count())])
    reader.expect(b"</Nnet3Eg>")
    return example


def write_example(writer: Writer, example: Nnet3Example) -> None:
    if not example.io:
        raise EgsflowError("an nnet3 example needs at least one input or output")
    writer.token(b"<Nnet3Eg>", b"<NumIo>")
    writer.integer(len(example.io))
    for io in example.io:
        write_io(writer, io)
    writer.token(b"</Nnet3Eg>")
