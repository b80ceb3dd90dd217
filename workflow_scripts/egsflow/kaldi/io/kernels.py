"""Many reads in one call, compiled, so that threads do not pass the GIL around after each."""

import numpy as np
from numba import types
from numpy.typing import NDArray

from egsflow.compute.compiled import kernel

Numbers = NDArray[np.int64]
_pread = types.ExternalFunction("pread", types.intp(types.intc, *[types.intp] * 3))


@kernel
def read_each(
    descriptors: Numbers, offsets: Numbers, sizes: Numbers, data: NDArray[np.uint8]
) -> Numbers:
    counts, address = np.empty_like(sizes), np.intp(data.ctypes.data)
    for index, size in enumerate(sizes):
        counts[index] = max(_pread(descriptors[index], address, size, offsets[index]), 0)
        address += size
    return counts
