"""Many reads in one call, compiled, so that threads do not pass the GIL around after each."""

from typing import Any

import numpy as np
from numba import intc, intp
from numba.extending import intrinsic

from egsflow.compute.array_types import Bytes, Numbers
from egsflow.compute.compiled import call_external, kernel


@intrinsic
def _pread(_: Any, descriptor: Any, address: Any, size: Any, offset: Any) -> Any:
    """The C library's. Through ctypes, the kernel could not be cached."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        size_type = arguments[2].type
        return call_external(builder, "pread", size_type, arguments)

    return intp(intc, intp, intp, intp), build


@kernel
def read_each(descriptors: Numbers, offsets: Numbers, sizes: Numbers, data: Bytes) -> Numbers:
    """Fill `data` with the reads, end to end. Returns the bytes that each got: 0 if it failed."""
    counts = np.empty_like(sizes)
    address = np.intp(data.ctypes.data)
    for index, size in enumerate(sizes):
        count = _pread(descriptors[index], address, size, offsets[index])
        counts[index] = max(count, 0)
        address += size
    return counts
