"""A change of speed and reverberation, for many chunks of one length at once."""

import math
from fractions import Fraction
from functools import cache

import numpy as np

from egsflow.audio.augment import kernels
from egsflow.compute.array_types import Floats, Numbers
from egsflow.compute.fft import fft_tables
from egsflow.compute.lanes import LANES

# A Kaiser-windowed sinc that is close to soxr's, which the stored copies use. Its half
# length is in samples of the lower rate.
_HALF_TAPS = 48
_CUTOFF = 0.952
_KAISER_BETA = 7.0
_FEWEST_FFT_VECTORS = 4


class SpeedChange:
    """As `sox speed`: pitch and tempo change together. Threads may share one."""

    def __init__(self, speed: Fraction) -> None:
        self._speed = speed
        self.margin = math.ceil(_HALF_TAPS * max(speed, Fraction(1)))
        """The samples before and after a span that take part."""
        # After a period, the new samples fall between the old ones in the same way again.
        self._period = math.lcm(speed.denominator, kernels.BLOCK)
        self._step = int(self._period * speed)
        times = (np.arange(self._period) * float(speed)).reshape(-1, 1, kernels.BLOCK)
        self._firsts = np.floor(times[:, 0, 0]).astype(np.int64)
        self._taps = 2 * self.margin + math.ceil((kernels.BLOCK - 1) * speed) + 1
        old_times = self._firsts[:, None] + np.arange(self._taps) - self.margin
        distances = old_times[..., None] - times
        bandwidth = _CUTOFF * min(1, 1 / float(speed))
        weights = bandwidth * np.sinc(bandwidth * distances) * _kaiser(distances / self.margin)
        self._weights = weights.astype(np.float32)

    def needed(self, length: int) -> int:
        """The samples of the span that gives a chunk of that length."""
        return math.ceil((length - 1) * self._speed) + 1

    def room(self, length: int) -> int:
        """The width that `apply` needs of its sources: the span, its margins and some slack."""
        rounds = math.ceil(length / (kernels.PERIODS_AT_ONCE * self._period))
        return rounds * kernels.PERIODS_AT_ONCE * self._step + self._taps

    def apply(self, sources: Floats, chunks: Floats, rows: Numbers) -> None:
        kernels.resample_each(sources, self._weights, self._firsts, self._step, chunks, rows)


def _kaiser(places: np.ndarray) -> np.ndarray:
    """The window from -1 to 1."""
    window = np.i0(_KAISER_BETA * np.sqrt(np.maximum(1 - places**2, 0))) / np.i0(_KAISER_BETA)
    return np.where(abs(places) < 1, window, 0)


@cache
def convolution_tables(size: int) -> tuple[np.ndarray, ...]:
    """For so many vectors: those of the FFT, each vector's twist, and each place's delay by one."""
    roots, order = fft_tables(2 * size)
    steps = np.arange(size)
    twists = np.exp(0.5j * np.pi * steps / size)
    delays = twists[1] * np.exp(-2j * np.pi * order[:size] / size)
    return roots, order, twists.astype(np.complex64), delays.astype(np.complex64)


def reverberate(
    chunks: Floats, rows: Numbers, responses: Floats, lengths: Numbers, gains: np.ndarray
) -> None:
    """Convolve each of those rows with its response, of that length and times its gain."""
    length = chunks.shape[1]
    heard = np.minimum(lengths, length)
    vectors = np.maximum((length + heard - 1) / (2 * LANES), _FEWEST_FFT_VECTORS)
    sizes = 1 << np.ceil(np.log2(vectors)).astype(np.int64)
    for size in set(sizes.tolist()):
        own = np.flatnonzero(sizes == size)
        tables = convolution_tables(size)
        kernels.convolve_each(chunks, rows[own], responses, own, heard[own], gains[own], tables)
