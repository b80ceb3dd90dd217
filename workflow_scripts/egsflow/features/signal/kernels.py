"""The loops of the front end and of sliding mean normalization, compiled."""

from functools import partial
from typing import Any

import numpy as np
from numba import float32, float64, uint64
from numba.extending import intrinsic
from numpy.typing import NDArray

from egsflow.compiled import kernel

Floats = NDArray[np.float32]
Numbers = NDArray[np.int64]

# Sums may be taken in any order, so that they vectorize.
summing_kernel = partial(kernel, fastmath={"reassoc", "contract"})


@summing_kernel
def cut_frames(
    samples: Floats,
    starts: Numbers,
    dither: Floats,
    dither_starts: Numbers,
    taper: Floats,
    removes_mean: bool,
    preemphasis: float,
    is_energy_raw: bool,
    out: Floats,
    energies: Floats,
) -> None:
    """Frames ready for the FFT, and their energies. Past its ends, `samples` is mirrored."""
    length, total = len(taper), len(samples)
    frame, mirrored = np.empty(length, np.float32), np.empty(length, np.float32)
    for index, start in enumerate(starts):
        source, row = mirrored, out[index]
        if 0 <= start <= total - length:
            source = samples[start : start + length]
        else:
            for step in range(length):
                at = (start + step) % (2 * total)
                mirrored[step] = samples[at if at < total else 2 * total - 1 - at]
        noise = dither[dither_starts[index] :]
        mean = energy = float32(0)
        for step in range(length):
            frame[step] = value = source[step] + noise[step]
            mean += value
        mean = mean / float32(length) if removes_mean else float32(0)
        for step in range(length):
            frame[step] = value = frame[step] - mean
            energy += value * value
        row[0] = (frame[0] - preemphasis * frame[0]) * taper[0]
        for step in range(1, length):
            now, before = uint64(step), uint64(step - 1)
            row[now] = (frame[now] - preemphasis * frame[before]) * taper[now]
        if not is_energy_raw:
            energy = float32(0)
            for step in range(length):
                energy += row[step] * row[step]
        energies[index] = energy


@kernel
def power_of(spectra: Floats, out: Floats) -> None:
    """`spectra` has real and imaginary parts in turn."""
    for index in range(len(out)):
        parts, row = spectra[index], out[index]
        for step in range(len(row)):
            real, imaginary = parts[uint64(2 * step)], parts[uint64(2 * step + 1)]
            row[step] = real * real + imaginary * imaginary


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
