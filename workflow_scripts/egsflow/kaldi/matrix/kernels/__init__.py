"""The arithmetic of Kaldi's matrix compression, compiled.

Equal bytes need Kaldi's own mix of float and double, so every cast here matters and fast-math
stays off. Reach this package through `compression.load_kernels`.

`data` is always a matrix after its header. A scale is a header's minimum and range.
"""

from egsflow.kaldi.matrix.kernels.decoding import decode, decode_by_row, decode_each, splice_each
from egsflow.kaldi.matrix.kernels.encoding import compress_columns, compress_each

__all__ = [
    "compress_columns",
    "compress_each",
    "decode",
    "decode_by_row",
    "decode_each",
    "splice_each",
]
