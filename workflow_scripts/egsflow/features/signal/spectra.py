"""Mel spectra of 16 frames at a time, each frame in one lane of the processor's vectors.

A library's FFT takes frames one by one, and most of a job's time. Here every step is the plain
scalar algorithm, on `lanes`. Arrays of shape (n, LANES) hold n such values.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from egsflow.compute.array_types import Floats, Numbers
from egsflow.compute.compiled import helper, kernel
from egsflow.compute.lanes import LANES, load, spread, store, transpose, vectors


@helper
def _cut_frames(
    samples: Floats, shift: int, dither: Floats, starts: Numbers, shaping: Any, frames: Floats
) -> Any:
    """Dither, remove the mean, pre-emphasize and taper. Returns the energies."""
    taper, removes_mean, preemphasis, is_energy_raw = shaping
    length = len(taper)
    zero = spread(0)
    for first in range(0, length, LANES):
        for lane in range(LANES):
            value = load(samples, lane * shift + first) + load(dither, starts[lane] + first)
            store(frames, (first + lane) * LANES, value)
        transpose(frames, first * LANES)
    total = zero
    if removes_mean:
        for step in range(length):
            total = total + load(frames, step * LANES)
    mean = total * spread(1 / length)
    factor = spread(preemphasis)
    energy = zero
    before = load(frames, 0) - mean
    for step in range(length):
        now = load(frames, step * LANES) - mean
        shaped = (now - factor * before) * spread(taper[step])
        before = now
        energy = energy + (now * now if is_energy_raw else shaped * shaped)
        store(frames, step * LANES, shaped)
    for step in range(length, len(frames)):
        store(frames, step * LANES, zero)
    return energy


@helper
def _get(values: Floats, index: int) -> Any:
    """The real and the imaginary part of a complex value."""
    return load(values, 2 * index * LANES), load(values, (2 * index + 1) * LANES)


@helper
def _put(values: Floats, index: int, real: Any, imaginary: Any) -> None:
    store(values, 2 * index * LANES, real)
    store(values, (2 * index + 1) * LANES, imaginary)


@helper
def _sum_and_difference(a: Any, b: Any) -> Any:
    return a + b, a - b


@helper
def _turned(real: Any, imaginary: Any, root: complex) -> Any:
    cos = spread(root.real)
    sin = spread(root.imag)
    return real * cos - imaginary * sin, real * sin + imaginary * cos


@helper
def _complex_fft(values: Floats, roots: NDArray[np.complex64]) -> None:
    """In place, in radix 4, decimating in frequency. The result is in bit-reversed order."""
    size = len(roots) // 2
    span = size
    while span >= 4:
        quarter = span // 4
        stride = 2 * size // span
        for step in range(quarter):
            once = roots[step * stride]
            twice = roots[2 * step * stride]
            thrice = roots[3 * step * stride]
            for at in range(step, size, span):
                # Four complex values, a to d, each as its real and its imaginary part.
                ar, ai = _get(values, at)
                br, bi = _get(values, at + quarter)
                cr, ci = _get(values, at + 2 * quarter)
                dr, di = _get(values, at + 3 * quarter)
                ar, cr = _sum_and_difference(ar, cr)
                ai, ci = _sum_and_difference(ai, ci)
                br, dr = _sum_and_difference(br, dr)
                bi, di = _sum_and_difference(bi, di)
                _put(values, at, ar + br, ai + bi)
                _put(values, at + quarter, *_turned(ar - br, ai - bi, twice))
                _put(values, at + 2 * quarter, *_turned(cr + di, ci - dr, once))
                _put(values, at + 3 * quarter, *_turned(cr - di, ci + dr, thrice))
        span = quarter
    if span == 2:  # The size is no power of four, so a pass in radix 2 is left.
        for at in range(0, size, 2):
            ar, ai = _get(values, at)
            br, bi = _get(values, at + 1)
            _put(values, at, ar + br, ai + bi)
            _put(values, at + 1, ar - br, ai - bi)


def fft_tables(size: int) -> tuple[NDArray[np.complex64], Numbers]:
    """The roots of unity, and where `_complex_fft` leaves each bin. `size` is a power of two."""
    order = np.zeros(1, np.int64)
    while len(order) < size // 2:
        order = np.concatenate([2 * order, 2 * order + 1])
    roots = np.exp(-2j * np.pi * np.arange(size) / size)
    return roots.astype(np.complex64), np.append(order, 0)


@helper
def _power(real: Any, imaginary: Any) -> Any:
    """Of a value that untangling has doubled."""
    return (real * real + imaginary * imaginary) * spread(0.25)


@helper
def power_spectra(frames: Floats, tables: Any, power: Floats) -> None:
    """Takes the real frames for complex ones of half the length, and untangles the result."""
    roots, order = tables
    _complex_fft(frames, roots)
    size = len(roots) // 2
    for low in range(size // 2 + 1):
        high = size - low
        ar, ai = _get(frames, order[low])
        br, bi = _get(frames, order[high])
        even_real = ar + br
        even_imaginary = ai - bi
        odd_real, odd_imaginary = _turned(ai + bi, br - ar, roots[low])
        store(power, low * LANES, _power(even_real + odd_real, even_imaginary + odd_imaginary))
        store(power, high * LANES, _power(even_real - odd_real, even_imaginary - odd_imaginary))


@kernel
def cut_frames(
    samples: Floats, shift: int, dither: Floats, starts: Numbers, shaping: Any, frames: Floats
) -> Floats:
    """For a library's FFT. `frames` has the shape (groups, samples, LANES). Returns energies."""
    energies = np.empty(len(starts), np.float32)
    for first in range(0, len(starts), LANES):
        own = samples[first * shift :]
        out = frames[first // LANES]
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
    size = len(tables[0])
    energies = np.empty(len(starts), np.float32)
    frames = vectors(size).reshape(size, LANES)
    power = vectors(size)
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
