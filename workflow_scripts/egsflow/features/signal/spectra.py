"""Mel spectra of 16 frames at a time, each frame in one lane of the processor's vectors.

A library's FFT takes frames one by one, and most of a job's time. Here every step is the plain
scalar algorithm, on `lanes`. Arrays of shape (n, LANES) hold n such values.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from egsflow.compute.compiled import helper, kernel
from egsflow.compute.lanes import LANES, load, spread, store, transpose, vectors

Floats = NDArray[np.float32]
Numbers = NDArray[np.int64]


@helper
def _cut_frames(
    samples: Floats, shift: int, dither: Floats, starts: Numbers, shaping: Any, frames: Floats
) -> Any:
    """Dither, remove the mean, pre-emphasize and taper. Returns the energies."""
    taper, removes_mean, preemphasis, is_energy_raw = shaping
    length, zero = len(taper), spread(0)
    for first in range(0, length, LANES):
        for lane in range(LANES):
            value = load(samples, lane * shift + first) + load(dither, starts[lane] + first)
            store(frames, (first + lane) * LANES, value)
        transpose(frames, first * LANES)
    total = energy = zero
    for step in range(length if removes_mean else 0):
        total = total + load(frames, step * LANES)
    mean, factor = total * spread(1 / length), spread(preemphasis)
    before = load(frames, 0) - mean
    for step in range(length):
        now = load(frames, step * LANES) - mean
        shaped, before = (now - factor * before) * spread(taper[step]), now
        energy = energy + (now * now if is_energy_raw else shaped * shaped)
        store(frames, step * LANES, shaped)
    for step in range(length, len(frames)):
        store(frames, step * LANES, zero)
    return energy


@helper
def _get(values: Floats, index: int) -> Any:
    return load(values, 2 * index * LANES), load(values, (2 * index + 1) * LANES)


@helper
def _put(values: Floats, index: int, real: Any, imaginary: Any) -> None:
    store(values, 2 * index * LANES, real)
    store(values, (2 * index + 1) * LANES, imaginary)


@helper
def _turned(real: Any, imaginary: Any, root: complex) -> Any:
    cos, sin = spread(root.real), spread(root.imag)
    return real * cos - imaginary * sin, real * sin + imaginary * cos


@helper
def _complex_fft(values: Floats, roots: NDArray[np.complex64]) -> None:
    """In place, in radix 4, decimating in frequency. The result is in bit-reversed order."""
    size = span = len(roots) // 2
    while span >= 4:
        quarter, stride = span // 4, 2 * size // span
        for step in range(quarter):
            turns = roots[step * stride], roots[2 * step * stride], roots[3 * step * stride]
            for at in range(step, size, span):
                (ar, ai), (br, bi) = _get(values, at), _get(values, at + quarter)
                (cr, ci), (dr, di) = _get(values, at + 2 * quarter), _get(values, at + 3 * quarter)
                ar, ai, cr, ci = ar + cr, ai + ci, ar - cr, ai - ci
                br, bi, dr, di = br + dr, bi + di, br - dr, bi - di
                _put(values, at, ar + br, ai + bi)
                _put(values, at + quarter, *_turned(ar - br, ai - bi, turns[1]))
                _put(values, at + 2 * quarter, *_turned(cr + di, ci - dr, turns[0]))
                _put(values, at + 3 * quarter, *_turned(cr - di, ci + dr, turns[2]))
        span = quarter
    for at in range(0, size if span == 2 else 0, 2):
        (ar, ai), (br, bi) = _get(values, at), _get(values, at + 1)
        _put(values, at, ar + br, ai + bi)
        _put(values, at + 1, ar - br, ai - bi)


def fft_tables(size: int) -> tuple[NDArray[np.complex64], Numbers]:
    """The roots of unity, and where `_complex_fft` leaves each bin. `size` is a power of two."""
    order = np.zeros(1, np.int64)
    while len(order) < size // 2:
        order = np.concatenate([2 * order, 2 * order + 1])
    return np.exp(-2j * np.pi * np.arange(size) / size).astype(np.complex64), np.append(order, 0)


@helper
def power_spectra(frames: Floats, tables: Any, power: Floats) -> None:
    """Takes the real frames for complex ones of half the length, and untangles the result."""
    roots, order = tables
    _complex_fft(frames, roots)
    size, quarter = len(roots) // 2, spread(0.25)
    for low in range(size // 2 + 1):
        (ar, ai), (br, bi) = _get(frames, order[low]), _get(frames, order[size - low])
        real, imaginary = ar + br, ai - bi
        odd_real, odd_imaginary = _turned(ai + bi, br - ar, roots[low])
        x, y = real + odd_real, imaginary + odd_imaginary
        store(power, low * LANES, (x * x + y * y) * quarter)
        x, y = real - odd_real, imaginary - odd_imaginary
        store(power, (size - low) * LANES, (x * x + y * y) * quarter)


@kernel
def cut_frames(
    samples: Floats, shift: int, dither: Floats, starts: Numbers, shaping: Any, frames: Floats
) -> Floats:
    """For a library's FFT. `frames` has the shape (groups, samples, LANES). Returns energies."""
    energies = np.empty(len(starts), np.float32)
    for first in range(0, len(starts), LANES):
        own, out = samples[first * shift :], frames[first // LANES]
        store(energies, first, _cut_frames(own, shift, dither, starts[first:], shaping, out))
    return energies


@kernel
def mel_spectra(
    samples: Floats,
    shift: int,
    dither: Floats,
    starts: Numbers,
    shaping: Any,
    tables: Any,
    weights: Floats,
    bands: Numbers,
    mel: Floats,
) -> Floats:
    """Fills `mel`, of shape (bins, frames), and returns the energies.

    There is a frame for each of `starts`, its offset in `dither`; they come in whole groups of
    LANES. Row n of `weights` is zero outside `bands[n]`.
    """
    size, energies = len(tables[0]), np.empty(len(starts), np.float32)
    frames, power = vectors(size).reshape(size, LANES), vectors(size)
    for first in range(0, len(starts), LANES):
        own = samples[first * shift :]
        store(energies, first, _cut_frames(own, shift, dither, starts[first:], shaping, frames))
        power_spectra(frames, tables, power)
        for band in range(len(bands)):
            total = spread(0)
            for step in range(bands[band, 0], bands[band, 1]):
                total = total + load(power, step * LANES) * spread(weights[band, step])
            store(mel, band * len(starts) + first, total)
    return energies
