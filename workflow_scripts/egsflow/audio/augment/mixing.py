"""The arithmetic of Kaldi's wav-reverberate, in blocks, so that any length fits in memory."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.fft

from egsflow.audio.augment.recipe import snr_gain
from egsflow.audio.decoding.decode import FULL_SCALE
from egsflow.compute.array_types import Floats
from egsflow.compute.spool import Joined, Sliceable, Spool

_BLOCK = 1 << 19


def blocks_of(samples: Sliceable) -> Iterator[Floats]:
    for first in range(0, len(samples), _BLOCK):
        yield np.asarray(samples[first : first + _BLOCK], np.float32)


def mean_power(samples: Sliceable) -> float:
    return sum(float(np.square(block).sum()) for block in blocks_of(samples)) / len(samples)


class Looped:
    """`length` samples of a sound that repeats, from `offset` on."""

    def __init__(self, sound: Sliceable, offset: int, length: int) -> None:
        self._sound = sound
        self._offset = offset
        self._length = length

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, rows: slice) -> np.ndarray:
        first, end, _ = rows.indices(self._length)
        start = (self._offset + first) % len(self._sound)
        head = self._sound[start : start + end - first]
        missing = end - first - len(head)
        if not missing:
            return head
        return np.concatenate([head, np.resize(self._sound[:missing], missing)])


class Track(NamedTuple):
    """As long as the clean audio."""

    samples: Sliceable
    gain: float


class Mixer:
    """Makes copies of some clean audio, each with the length and the power of that."""

    def __init__(self, clean: Sliceable) -> None:
        self.length = len(clean)
        self._clean = clean
        self._power = mean_power(clean)
        # Float files may pass full scale, and their copies may go as far.
        self._limit = max(FULL_SCALE - 1, *(abs(block).max() for block in blocks_of(clean)))

    def gain(self, snr: float, noise_power: float) -> float:
        return float(snr_gain(snr, self._power, noise_power))

    def reverberated(self, response: Floats) -> tuple[Sliceable, bool]:
        """Moved back by the response's peak. Also tells whether it clipped."""
        response = response / abs(response).max()
        wet = Spool()
        size = scipy.fft.next_fast_len(min(self.length, _BLOCK) + len(response) - 1, real=True)
        spectrum = scipy.fft.rfft(response, size)
        tail = response[:0]
        for block in blocks_of(self._clean):
            convolved = scipy.fft.irfft(scipy.fft.rfft(block, size) * spectrum, size)
            convolved[: len(tail)] += tail
            wet.append(convolved[: len(block)])
            tail = convolved[len(block) : len(block) + len(response) - 1]
        wet.append(tail)
        peak = int(response.argmax())
        return self._leveled(Joined(wet, [range(peak, peak + self.length)]), mean_power(wet))

    def with_tracks(self, tracks: list[Track]) -> tuple[Sliceable, bool]:
        mixed = Spool()
        for block in blocks_of(self._clean):
            total = block.copy()
            rows = slice(len(mixed), len(mixed) + len(block))
            for track in tracks:
                total += np.multiply(track.samples[rows], track.gain, dtype=np.float32)
            mixed.append(total)
        return self._leveled(mixed, mean_power(mixed))

    def _leveled(self, samples: Sliceable, power: float) -> tuple[Sliceable, bool]:
        factor = np.float32(np.sqrt(self._power / power) if power else 0)
        leveled = Spool()
        has_clipped = False
        for block in blocks_of(samples):
            block *= factor
            if max(block.max(), -block.min()) > self._limit:
                block = block.clip(-self._limit, self._limit)
                has_clipped = True
            leveled.append(block)
        return leveled, has_clipped
