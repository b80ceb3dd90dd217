"""Kaldi's energy-based voice activity detection."""

import numpy as np
from numpy.typing import NDArray

from egsflow.features.signal import kernels
from egsflow.features.signal.conf_options import VadOptions

Mask = NDArray[np.bool_]


def voiced_frames(levels: NDArray[np.float32], options: VadOptions) -> Mask:
    mean = float(levels.sum(dtype=np.float64)) / len(levels)
    threshold = np.float32(options.vad_energy_threshold + options.vad_energy_mean_scale * mean)
    share = np.float32(options.vad_proportion_threshold)
    return np.asarray(kernels.mostly_true(levels > threshold, options.vad_frames_context, share))
