"""The loops of fresh augmentation. `chunks` has a chunk in each row, and `rows` picks some."""

from typing import Any

import numpy as np
from numba import float32, uint64

from egsflow.compute.array_types import Floats, Numbers
from egsflow.compute.compiled import helper, kernel
from egsflow.compute.fft import complex_fft, get_complex, put_complex, turned
from egsflow.compute.lanes import (
    LANES,
    if_below,
    load,
    load_spread,
    multiply_add,
    prefetch,
    spread,
    store,
    vectors,
)

PERIODS_AT_ONCE = 5
BLOCK = 2 * LANES
# A load that spans two recent stores waits for them, so those of several bins go first.
_BINS_AT_ONCE = 4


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


@helper
def _with_tap(sums: Any, weights: Any, sample: Any) -> Any:
    return multiply_add(weights[0], sample, sums[0]), multiply_add(weights[1], sample, sums[1])


@kernel
def resample_each(
    sources: Floats, weights: Floats, firsts: Numbers, step: int, chunks: Floats, rows: Numbers
) -> None:
    """A period takes `step` samples of a source, and gives two vectors for each of `firsts`.

    Each is the sum of the source's samples from that first on, each times a vector of `weights`.
    Five periods go together: they have the same weights, and their sums fill the registers.
    """
    period = len(firsts) * BLOCK
    stride = PERIODS_AT_ONCE * period
    rounds = -(-chunks.shape[1] // stride)
    line = vectors(rounds * stride // LANES)
    taps = weights.shape[1]
    for index, row in enumerate(rows):
        source = sources[index]
        for turn in range(rounds):
            for block in range(len(firsts)):
                start = turn * PERIODS_AT_ONCE * step + firsts[block]
                a = b = c = d = e = (spread(0), spread(0))
                for tap in range(taps):
                    at = (block * taps + tap) * BLOCK
                    both = load(weights, at), load(weights, at + LANES)
                    a = _with_tap(a, both, load_spread(source, start + tap))
                    b = _with_tap(b, both, load_spread(source, start + tap + step))
                    c = _with_tap(c, both, load_spread(source, start + tap + 2 * step))
                    d = _with_tap(d, both, load_spread(source, start + tap + 3 * step))
                    e = _with_tap(e, both, load_spread(source, start + tap + 4 * step))
                for number, sums in enumerate((a, b, c, d, e)):
                    place = turn * stride + number * period + block * BLOCK
                    # For the turn after next, and for the copy at the end.
                    prefetch(source, start + (2 * PERIODS_AT_ONCE + number) * step)
                    prefetch(chunks, row * chunks.shape[1] + place)
                    store(line, place, sums[0])
                    store(line, place + LANES, sums[1])
        _copy(line, chunks[row])


@helper
def _transform(samples: Floats, tables: Any, room: Floats, out: Floats) -> None:
    """Padded with zeros. The second half of them goes as the imaginary part."""
    roots, _, twists, _ = tables
    size = len(twists)
    whole = len(samples) // LANES
    room[:] = 0
    _copy(samples[whole * LANES :], room[: len(samples) % LANES])
    rest = load(room, 0)

    def vector(number: int) -> Any:
        if number < whole:
            return load(samples, number * LANES)
        return rest if number == whole else spread(0)

    for time in range(size):
        put_complex(out, time, *turned(vector(time), vector(size + time), twists[time]))
    complex_fft(out, roots)


@helper
def _product(room: Floats, first: int, response: Floats, place: int) -> Any:
    """Of one bin. From vector `first` on, `room` has the signal's parts, each after its delay."""
    real_by_real = spread(0)
    real_by_imaginary = spread(0)
    imaginary_by_real = spread(0)
    imaginary_by_imaginary = spread(0)
    for lane in range(LANES):
        real = load(room, (first + 1) * LANES - lane)
        imaginary = load(room, (first + 3) * LANES - lane)
        by_real = load_spread(response, 2 * place * LANES + lane)
        by_imaginary = load_spread(response, (2 * place + 1) * LANES + lane)
        real_by_real = multiply_add(real, by_real, real_by_real)
        real_by_imaginary = multiply_add(real, by_imaginary, real_by_imaginary)
        imaginary_by_real = multiply_add(imaginary, by_real, imaginary_by_real)
        imaginary_by_imaginary = multiply_add(imaginary, by_imaginary, imaginary_by_imaginary)
    return real_by_real - imaginary_by_imaginary, real_by_imaginary + imaginary_by_real


@helper
def _multiply(signal: Floats, response: Floats, tables: Any, room: Floats, out: Floats) -> None:
    """The spectrum of the convolution, in order, with its real and imaginary parts swapped.

    Lane n has the spectrum of every LANES-th sample from n on. So lane n of the result sums the
    response's lane m times the signal's lane n - m. Below 0, that is a lane of the vector before.
    """
    _, order, _, delays = tables
    for first in range(0, len(delays), _BINS_AT_ONCE):
        for own in range(_BINS_AT_ONCE):
            real, imaginary = get_complex(signal, first + own)
            earlier_real, earlier_imaginary = turned(real, imaginary, delays[uint64(first + own)])
            put_complex(room, 2 * own, earlier_real, real)
            put_complex(room, 2 * own + 1, earlier_imaginary, imaginary)
        for own in range(_BINS_AT_ONCE):
            real, imaginary = _product(room, 4 * own, response, first + own)
            put_complex(out, order[uint64(first + own)], imaginary, real)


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
    room = vectors(4 * _BINS_AT_ONCE)
    for index, row in enumerate(rows):
        _transform(chunks[row], tables, room, signal)
        _transform(responses[response_rows[index], : lengths[index]], tables, room, response)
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
