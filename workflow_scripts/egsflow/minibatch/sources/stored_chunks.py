"""The examples of one archive, read from its ark file."""

from itertools import repeat

import numpy as np

from egsflow.compute.array_types import Floats, Numbers
from egsflow.egs_dir.archive_set import ArchiveSetView
from egsflow.errors import EgsflowError
from egsflow.kaldi.egs import nnet3
from egsflow.kaldi.egs.xvector import RecordTemplate, chunk_parts
from egsflow.kaldi.io.locations import Location
from egsflow.kaldi.io.open_files import OpenFiles
from egsflow.kaldi.matrix.compression import CompressedChunks, cm_rows, runs_of
from egsflow.kaldi.matrix.formats import FM_START, Matrix, check_finite, copy_rows, fm_rows
from egsflow.wording import as_text


class StoredChunks:
    def __init__(self, view: ArchiveSetView, archive: int, files: OpenFiles) -> None:
        self._script, self._files = view.index(archive), files
        self._path = str(view.path(archive, "ark"))
        self._shape = (view.lengths[archive], view.dim)
        first, _, self._num_labels = self._parse(0)
        is_compressed = not isinstance(first, np.ndarray)
        self._template = RecordTemplate(*self._shape, self._num_labels, is_compressed)

    def read(self, indexes: Numbers, out: Floats) -> tuple[list[bytes], Numbers]:
        """Put the features into `out`, and return the keys and the labels."""
        template, (length, dim) = self._template, self._shape
        keys = list(map(self._script.keys.__getitem__, indexes.tolist()))
        labels, key_sizes = self._script.labels[indexes], np.fromiter(map(len, keys), int)
        sizes, offsets = key_sizes + template.size, self._script.offsets[indexes] - key_sizes - 1
        data, starts, got = self._files.read_each(repeat(self._path), offsets, sizes)
        heads, view = starts + key_sizes, data.data
        matrices = heads + len(template.head)
        is_framed = (got == sizes) & (labels < self._num_labels)
        is_framed &= template.frames(data, heads, labels)
        if b"".join(map(view.__getitem__, map(slice, starts.tolist(), heads.tolist()))) != b"".join(
            keys
        ):
            is_framed[:] = False
        if (is_cm := is_framed & (cm_rows(data, matrices, dim) == length)).any():
            chunks = CompressedChunks(data, matrices[is_cm], 0 * matrices[is_cm], self._shape)
            chunks.decode(out, np.flatnonzero(is_cm))
        if is_cm.all():
            return keys, labels
        if (is_float := is_framed & (fm_rows(data, matrices, dim) == length)).any():
            values = runs_of(data, 4 * length * dim)[matrices[is_float] + FM_START.itemsize]
            out[is_float] = values.view("<f4").reshape(-1, length, dim)
            is_float[is_float] = np.isfinite(values.view("<f4")).all(1)
        for row in np.flatnonzero(~is_cm & ~is_float).tolist():
            copy_rows(self._parse(indexes[row])[0], 0, out[row])
        return keys, labels

    def _parse(self, index: int) -> tuple[Matrix, int, int]:
        """The general way, for a record of another form and for naming a damaged one."""
        key, offset = self._script.keys[index], int(self._script.offsets[index])
        try:
            example = self._files.parse(Location(self._path, offset), nnet3.read_example)
            matrix, label, num_labels = chunk_parts(example)
            check_finite(matrix)
            if matrix.shape != self._shape:
                raise EgsflowError(f"its shape is {matrix.shape}, not the archive's {self._shape}")
            if label != self._script.labels[index]:
                raise EgsflowError(f"the record there has the label {label}")
            if self._files.read_up_to(self._path, offset - len(key) - 1, len(key)) != key:
                raise EgsflowError("the record there has another key")
        except EgsflowError as error:
            where = f"example {as_text(key)} in {self._path} at byte {offset}"
            raise EgsflowError(f"{where}: {error}; run `egsflow verify`") from None
        return matrix, label, num_labels
