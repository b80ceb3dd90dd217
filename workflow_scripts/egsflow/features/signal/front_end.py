"""MFCCs and mel filterbanks, as Kaldi computes them."""

import numpy as np
import scipy.fft
from numpy.typing import NDArray

from egsflow.features.signal import kernels
from egsflow.features.signal.options import FeatureOptions
from egsflow.randomness import Purpose, SeededRandom
from egsflow.spool import Sliceable, Spool

Floats = NDArray[np.float32]

_FLOOR = np.finfo(np.float32).eps
_DITHER_VALUES = 1 << 20
# Samples that are read at once, and samples of frames that stay in the processor's cache.
_BLOCK_VALUES, _CACHED_VALUES = 1 << 21, 1 << 16


def _gaussians(seed: int) -> Floats:
    """A frame's dither is a run of these, from a random start: fresh draws would cost most."""
    uniform = SeededRandom(seed, Purpose.DITHER).fractions(_DITHER_VALUES).astype(np.float32)
    radii = np.sqrt(-2 * np.log(np.maximum(uniform[::2], 1e-12)))
    angles = np.float32(2 * np.pi) * uniform[1::2]
    return np.concatenate([radii * np.cos(angles), radii * np.sin(angles)])


def _taper(options: FeatureOptions) -> Floats:
    """Kaldi's window function."""
    angles = np.linspace(0, 2 * np.pi, options.samples(options.frame_length))
    hanning, coefficient = 0.5 - 0.5 * np.cos(angles), options.blackman_coeff
    tapers = {
        "povey": hanning**0.85,
        "hamming": 0.54 - 0.46 * np.cos(angles),
        "hanning": hanning,
        "sine": np.sin(angles / 2),
        "rectangular": np.ones_like(angles),
        "blackman": coefficient - 0.5 * np.cos(angles) + (0.5 - coefficient) * np.cos(2 * angles),
    }
    return np.asarray(tapers[options.window_type], np.float32)


def _liftered_dct(options: FeatureOptions) -> Floats:
    dct = scipy.fft.dct(np.eye(options.num_mel_bins), norm="ortho")[:, : options.num_ceps]
    if lifter := options.cepstral_lifter:
        dct *= 1 + lifter / 2 * np.sin(np.pi * np.arange(options.num_ceps) / lifter)
    return np.ascontiguousarray(dct, np.float32)


class FrontEnd:
    """Threads may share one."""

    def __init__(self, options: FeatureOptions, seed: int) -> None:
        self.options, self._seed = options, seed
        self._taper, self._mel = _taper(options), options.mel_weights()
        self._dct = _liftered_dct(options) if options.kind == "mfcc" else None
        self._dither = _gaussians(seed) * np.float32(options.dither)
        self._shift = options.samples(options.frame_shift)

    def num_frames(self, num_samples: int) -> int:
        if self.options.snip_edges:
            return max((num_samples - len(self._taper)) // self._shift + 1, 0)
        return (num_samples + self._shift // 2) // self._shift

    def compute(self, samples: Sliceable, utterance: bytes) -> tuple[Spool, Floats]:
        """The features, and for each frame the value that VAD goes by."""
        options, length, shift = self.options, len(self._taper), self._shift
        random = SeededRandom.for_id(self._seed, Purpose.DITHER, utterance)
        starts = np.arange(self.num_frames(len(samples))) * shift
        starts += 0 if options.snip_edges else shift // 2 - length // 2
        features, levels = Spool(), []
        step = max(_BLOCK_VALUES // max(shift, options.num_mel_bins * 4), 1)
        for begin in range(0, len(starts), step):
            # With a margin, so that only the utterance's own ends are mirrored.
            own, first = starts[begin : begin + step], max(starts[begin] - length, 0)
            mel, energies = self._frames(samples[first : own[-1] + 2 * length], own - first, random)
            values, level = self._arranged(mel, energies)
            features.append(values)
            levels.append(level)
        return (_centered(features) if options.subtract_mean else features), np.concatenate(levels)

    def _frames(
        self, samples: Floats, starts: NDArray[np.int64], random: SeededRandom
    ) -> tuple[Floats, Floats]:
        options, count = self.options, len(starts)
        mel, energies = np.empty((count, options.num_mel_bins), np.float32), np.empty(count, "f4")
        dither_starts = random.below(_DITHER_VALUES - len(self._taper), count)
        step = max(_CACHED_VALUES // options.fft_size, 1)
        frames = np.zeros((step, options.fft_size), np.float32)
        power = np.empty((step, options.fft_size // 2), np.float32)
        preemphasis = np.float32(options.preemphasis_coefficient)
        treatment = self._taper, options.remove_dc_offset, preemphasis, options.raw_energy
        for first in range(0, count, step):
            own, size = slice(first, first + step), min(step, count - first)
            dither = self._dither, dither_starts[own]
            kernels.cut_frames(samples, starts[own], *dither, *treatment, frames, energies[own])
            kernels.power_of(scipy.fft.rfft(frames[:size]).view(np.float32), power[:size])
            spectra = power[:size] if options.use_power else np.sqrt(power[:size])
            np.matmul(spectra, self._mel, mel[own])
        if options.use_log_fbank:
            np.log(np.maximum(mel, _FLOOR, out=mel), mel)
        return mel, np.log(np.maximum(energies, max(_FLOOR, np.float32(options.energy_floor))))

    def _arranged(self, mel: Floats, energies: Floats) -> tuple[Floats, Floats]:
        options = self.options
        if self._dct is None:
            columns = [mel, energies[:, None]][:: 1 if options.htk_compat else -1]
            return np.hstack(columns) if options.use_energy else mel, energies
        cepstra = mel @ self._dct
        if options.use_energy:
            cepstra[:, 0] = energies
        if not options.htk_compat:  # The recipes' VAD takes column 0, even if that is C0.
            return cepstra, cepstra[:, 0].copy()
        cepstra[:, 0] *= 1 if options.use_energy else np.sqrt(2)
        return np.roll(cepstra, -1, axis=1), energies


def _centered(features: Spool) -> Spool:
    mean = sum(block.sum(0, np.float64) for block in features.blocks()) / len(features)
    centered = Spool()
    for block in features.blocks():
        centered.append(block - np.asarray(mean, np.float32))
    return centered
