"""From samples as they were read to rows of floats."""

from typing import Any

from numba import uint64

from egsflow.compute.array_types import Floats, Numbers
from egsflow.compute.compiled import helper, kernel


@helper
def _copy(samples: Any, out: Floats) -> None:
    for index in range(uint64(min(len(samples), len(out)))):
        out[index] = samples[index]


@kernel
def place_each(
    samples: Any, sizes: Numbers, leads: Numbers, repeats: Any, rows: Numbers, out: Floats
) -> None:
    """`samples` has spans of these sizes, end to end. Each starts after its lead in its row.

    Around it are zeros or, where it repeats, more of itself.
    """
    first = 0
    for index, size in enumerate(sizes):
        span = samples[first : first + size]
        first += size
        row = out[rows[index]]
        lead = leads[index]
        if repeats[index]:
            for at in range(lead):
                row[at] = span[(at - lead) % size]
            for at in range(lead, len(row), size):
                _copy(span, row[at:])
        else:
            row[:lead] = 0
            _copy(span, row[lead:])
            row[lead + size :] = 0
