"""The last steps of a batch's filterbanks, for which NumPy would take as long as for the FFT."""

import math
from typing import Any

from egsflow.compute.array_types import Floats
from egsflow.compute.compiled import helper, kernel
from egsflow.compute.lanes import (
    LANES,
    if_below,
    load,
    multiply_add,
    split_exponent,
    spread,
    store,
    transpose,
    vectors,
)


@helper
def _log(values: Any) -> Any:
    """By the series of 2 artanh(r), which is log((1 + r) / (1 - r)). It is as exact as a float."""
    factor, exponent = split_exponent(values)
    ratio = (factor - spread(1)) / (factor + spread(1))
    square = ratio * ratio
    series = spread(2 / 9)
    for divisor in (7, 5, 3, 1):
        series = multiply_add(series, square, spread(2 / divisor))
    return multiply_add(exponent, spread(math.log(2)), series * ratio)


@kernel
def take_logs(values: Floats, floor: float) -> None:
    """In place, of a flat array of whole vectors."""
    lowest = spread(floor)
    for at in range(0, len(values), LANES):
        value = load(values, at)
        store(values, at, _log(if_below(value, lowest, lowest, value)))


@kernel
def by_frame(mel: Floats, subtracts_mean: bool, out: Floats) -> None:
    """From (bins, chunks, room) to (chunks, frames, bins).

    The room is whole vectors, and there are at least LANES bins. Their last tile overlaps.
    """
    bins, count, room = mel.shape
    frames = out.shape[1]
    tile = vectors(LANES)
    own = vectors(room)
    for chunk in range(count):
        for next_bin in range(0, bins, LANES):
            low = min(next_bin, bins - LANES)
            total = spread(0)
            for first in range(0, frames, LANES):
                for lane in range(LANES):
                    store(
                        tile, lane * LANES, load(mel, ((low + lane) * count + chunk) * room + first)
                    )
                transpose(tile, 0)
                for lane in range(min(LANES, frames - first)):
                    values = load(tile, lane * LANES)
                    store(own, (first + lane) * LANES, values)
                    total = total + values
            mean = total / spread(frames) if subtracts_mean else spread(0)
            for frame in range(frames):
                place = (chunk * frames + frame) * bins + low
                store(out, place, load(own, frame * LANES) - mean)
