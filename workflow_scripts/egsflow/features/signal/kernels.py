"""The loops of VAD and of sliding mean normalization, compiled."""

from typing import Any

import numpy as np
from numba import float32, float64, uint64
from numba.extending import intrinsic
from numpy.typing import NDArray

from egsflow.compute.compiled import kernel

Floats = NDArray[np.float32]
Numbers = NDArray[np.int64]
# Kaldi's --min-cmn-window, for a span that looks back.
_SHORTEST_LOOK_BACK = 100


@kernel
def mostly_true(flags: NDArray[np.bool_], context: int, share: float) -> NDArray[np.bool_]:
    """Whether at least `share` of the flags within `context` of each are set."""
    result, count, total = np.empty_like(flags), flags[:context].sum(), len(flags)
    for time in range(total):
        first, last = time - context, time + context
        count += last < total and flags[last]
        count -= first > 0 and flags[first - 1]
        result[time] = count >= float32(min(last + 1, total) - max(first, 0)) * share
    return result


@kernel
def spans_of(times: Numbers, total: int, size: int, is_centered: bool) -> Numbers:
    """The frames that each is normalized by. At the edges, a span shifts instead of shrinking."""
    spans = np.empty((len(times), 2), np.int64)
    for index, time in enumerate(times):
        first = max(time - (size // 2 if is_centered else size), 0)
        end = first + size if is_centered else max(time + 1, _SHORTEST_LOOK_BACK)
        spans[index, 0], spans[index, 1] = max(first - max(end - total, 0), 0), min(end, total)
    return spans


@intrinsic
def _multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """With one rounding, as Kaldi's BLAS has it."""
    return float64(float64, float64, float64), lambda _, builder, __, values: builder.fma(*values)


@kernel
def subtract_means(
    rows: Floats,
    offset: int,
    times: Numbers,
    spans: Numbers,
    span: Numbers,
    sums: NDArray[np.float64],
    divides: bool,
    out: Floats,
) -> None:
    """Normalize the frames at `times`, each by its span of frames. `rows` start at `offset`.

    `sums` are those of the values and of their squares over `span`. Both move on a frame at a
    time, in Kaldi's order: one leaves, then one enters.
    """
    dim, plain, squares = rows.shape[1], sums[0], sums[1]
    for index, time in enumerate(times):
        first, end = spans[index, 0], spans[index, 1]
        while span[0] < first or span[1] < end:
            for side in range(2):
                if span[side] < spans[index, side] and (side or span[1] - span[0] >= end - first):
                    at, sign = uint64(span[side] - offset), 2.0 * side - 1
                    for column in range(dim):
                        plain[column] += sign * float64(rows[at, column])
                    for column in range(dim if divides else 0):
                        squares[column] += sign * float64(rows[at, column]) ** 2
                    span[side] += 1
        count, at = end - first, uint64(time - offset)
        weight = -1.0 / count
        for column in range(dim):
            out[index, column] = _multiply_add(weight, plain[column], float64(rows[at, column]))
        for column in range(dim if divides else 0):
            variance = squares[column] * -weight - plain[column] ** 2 / (count * count)
            centered = _multiply_add(weight, plain[column], float64(rows[at, column]))
            out[index, column] = centered / np.sqrt(max(variance, 1e-10)) if count > 1 else 0.0
