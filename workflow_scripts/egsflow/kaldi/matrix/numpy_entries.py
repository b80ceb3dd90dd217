"""NumPy entries in feature archives, as ESPnet writes them.

This is the only module that imports kaldiio, whose licence allows evaluation use only.
"""

import io

import numpy as np
from numpy.typing import NDArray

from egsflow.kaldi.io.token_readers import BinaryReader, FormatError, as_float32

MARK = b"NPY"


def read_numpy_entry(reader: BinaryReader) -> NDArray[np.float32]:
    from kaldiio.matio import read_kaldi

    start = reader.position
    reader.take(len(MARK))
    reader.take(int.from_bytes(reader.take(reader.take(1)[0]), "little"))
    try:
        array = read_kaldi(io.BytesIO(reader.buffer[start : reader.position]))
    except Exception as error:  # kaldiio and NumPy's header parser raise many kinds.
        raise FormatError(f"a NumPy entry cannot be read ({str(error)[:80]})") from None
    if not isinstance(array, np.ndarray) or array.ndim != 2 or array.dtype.kind not in "fiu":
        raise FormatError("a NumPy entry is not a matrix of real numbers")
    return as_float32(array)
