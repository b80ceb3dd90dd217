"""The loops of fresh augmentation. `chunks` has a chunk in each row, and `rows` picks some."""

from typing import Any

import numpy as np
from numba import float32, uint64

from egsflow.compute.array_types import Floats, Numbers
from egsflow.compute.compiled import helper, kernel
from egsflow.compute.fft import complex_fft, get_complex, put_complex, turned
from egsflow.compute.lanes import LANES, if_below, load, multiply_add, spread, store, vectors

PERIODS_AT_ONCE = 4


@helper
def _copy(samples: Floats, out: Floats) -> None:
    """As many as `out` takes. Numba's slice assignment is several times slower."""
    for index in range(uint64(len(out))):
        out[index] = samples[index]


@kernel
def energies(chunks: Floats, rows: Numbers, lengths: Numbers) -> Any:
    """The sum of squares of the start of each of those rows."""
    totals = np.empty(len(rows))
    room = vectors(1)
    for index, row in enumerate(rows):
        samples = chunks[row, : lengths[index]]
        whole = len(samples) // (2 * LANES) * 2 * LANES
        # Two sums, so that no addition waits for the last.
        even = spread(0)
        odd = spread(0)
        for at in range(0, whole, 2 * LANES):
            even = multiply_add(load(samples, at), load(samples, at), even)
            odd = multiply_add(load(samples, at + LANES), load(samples, at + LANES), odd)
        store(room, 0, even + odd)
        totals[index] = room.sum() + np.square(samples[whole:]).sum()
    return totals


@kernel
def add_scaled(chunks: Floats, rows: Numbers, sounds: Floats, gains: Any) -> None:
    """`sounds` has a row for each of `rows`."""
    for index, row in enumerate(rows):
        samples = chunks[row]
        sound = sounds[index]
        gain = float32(gains[index])
        for at in range(uint64(len(samples))):
            samples[at] += gain * sound[at]


@helper
def _peak(samples: Floats, room: Floats) -> float:
    whole = len(samples) // LANES * LANES
    highs = spread(0)
    lows = spread(0)
    for at in range(0, whole, LANES):
        values = load(samples, at)
        highs = if_below(highs, values, values, highs)
        lows = if_below(values, lows, values, lows)
    store(room, 0, highs)
    store(room, LANES, lows)
    peak = float32(0)
    for values in (room, samples[whole:]):
        for value in values:
            peak = max(peak, abs(value))
    return peak


@kernel
def limit_peaks(chunks: Floats, rows: Numbers, limit: float, amplifies: Any) -> None:
    """Scale each to a peak of `limit`, if it passes that or `amplifies` says so."""
    room = vectors(2)
    for index, row in enumerate(rows):
        samples = chunks[row]
        peak = _peak(samples, room)
        if peak > limit or (amplifies[index] and peak > 1e-20):
            factor = float32(limit / peak)
            for at in range(uint64(len(samples))):
                samples[at] *= factor


@kernel
def resample_each(
    sources: Floats, weights: Floats, firsts: Numbers, step: int, chunks: Floats, rows: Numbers
) -> None:
    """A period takes `step` samples of a source, and gives a vector for each of `firsts`.

    That vector is the sum of the source's samples from its first on, each times a vector of
    `weights`. Four periods go together, since they have the same weights.
    """
    period = len(firsts) * LANES
    stride = PERIODS_AT_ONCE * period
    rounds = -(-chunks.shape[1] // stride)
    line = vectors(rounds * stride // LANES)
    for index, row in enumerate(rows):
        source = sources[index]
        for block, first in enumerate(firsts):
            own_weights = weights[block]
            for turn in range(rounds):
                start = turn * PERIODS_AT_ONCE * step + first
                a = spread(0)
                b = spread(0)
                c = spread(0)
                d = spread(0)
                for tap in range(len(own_weights)):
                    weight = load(own_weights, tap * LANES)
                    at = start + tap
                    a = multiply_add(weight, spread(source[uint64(at)]), a)
                    b = multiply_add(weight, spread(source[uint64(at + step)]), b)
                    c = multiply_add(weight, spread(source[uint64(at + 2 * step)]), c)
                    d = multiply_add(weight, spread(source[uint64(at + 3 * step)]), d)
                place = turn * stride + block * LANES
                store(line, place, a)
                store(line, place + period, b)
                store(line, place + 2 * period, c)
                store(line, place + 3 * period, d)
        _copy(line, chunks[row])


@helper
def _transform(samples: Floats, tables: Any, padded: Floats, out: Floats) -> None:
    """The second half of the padded samples goes as the imaginary part."""
    roots, _, twists, _ = tables
    size = len(twists)
    _copy(samples, padded[: len(samples)])
    padded[len(samples) :] = 0
    for time in range(size):
        early = load(padded, time * LANES)
        late = load(padded, (size + time) * LANES)
        put_complex(out, time, *turned(early, late, twists[time]))
    complex_fft(out, roots)


@helper
def _multiply(signal: Floats, response: Floats, tables: Any, room: Floats, out: Floats) -> None:
    """The spectrum of the convolution, in order, with its real and imaginary parts swapped.

    Lane n has the spectrum of the samples n, n + 16 and so on. So lane n of the result sums the
    response's lane m times the signal's lane n - m. Below 0, that is a lane of the vector before.
    """
    _, order, _, delays = tables
    for frequency in range(len(delays)):
        place = order[frequency]
        real, imaginary = get_complex(signal, place)
        earlier_real, earlier_imaginary = turned(real, imaginary, delays[frequency])
        store(room, 0, earlier_real)
        store(room, LANES, real)
        store(room, 2 * LANES, earlier_imaginary)
        store(room, 3 * LANES, imaginary)
        real_by_real = spread(0)
        real_by_imaginary = spread(0)
        imaginary_by_real = spread(0)
        imaginary_by_imaginary = spread(0)
        for lane in range(LANES):
            real = load(room, LANES - lane)
            imaginary = load(room, 3 * LANES - lane)
            by_real = spread(response[uint64(2 * place * LANES + lane)])
            by_imaginary = spread(response[uint64((2 * place + 1) * LANES + lane)])
            real_by_real = multiply_add(real, by_real, real_by_real)
            real_by_imaginary = multiply_add(real, by_imaginary, real_by_imaginary)
            imaginary_by_real = multiply_add(imaginary, by_real, imaginary_by_real)
            imaginary_by_imaginary = multiply_add(imaginary, by_imaginary, imaginary_by_imaginary)
        real = real_by_real - imaginary_by_imaginary
        imaginary = real_by_imaginary + imaginary_by_real
        put_complex(out, frequency, imaginary, real)


@kernel
def convolve_each(
    chunks: Floats,
    rows: Numbers,
    responses: Floats,
    response_rows: Numbers,
    lengths: Numbers,
    gains: Any,
    tables: Any,
) -> None:
    """In place, cut to the chunk's length. `tables` are those of `effects.convolution_tables`.

    It is a right-angle convolution: with the samples twisted by a quarter turn in all, what would
    wrap round lands in the imaginary part. So a complex FFT of n values gives 2n real ones.
    """
    roots, order, twists, _ = tables
    size = len(twists)
    signal = vectors(2 * size)
    response = vectors(2 * size)
    product = vectors(2 * size)
    room = vectors(4)
    for index, row in enumerate(rows):
        _transform(chunks[row], tables, product, signal)
        _transform(responses[response_rows[index], : lengths[index]], tables, product, response)
        _multiply(signal, response, tables, room, product)
        # With the parts swapped before and after, the FFT is its own inverse, and so is the twist.
        complex_fft(product, roots)
        wet = signal
        gain = spread(gains[index] / size)
        for time in range(size):
            real, imaginary = get_complex(product, order[time])
            late, early = turned(real, imaginary, twists[time])
            store(wet, time * LANES, early * gain)
            store(wet, (size + time) * LANES, late * gain)
        _copy(wet, chunks[row])
