"""Kaldi's energy-based voice activity detection."""

import numpy as np
from numpy.typing import NDArray

from egsflow.features.signal.options import VadOptions

Mask = NDArray[np.bool_]


def voiced_frames(levels: NDArray[np.float32], options: VadOptions) -> Mask:
    mean = levels.mean(dtype=np.float64)
    threshold = np.float32(options.vad_energy_threshold + options.vad_energy_mean_scale * mean)
    loud_before = np.append(0, np.cumsum(levels > threshold, dtype=np.int32))
    times, context = np.arange(len(levels), dtype=np.int32), options.vad_frames_context
    first, end = np.maximum(times - context, 0), np.minimum(times + context + 1, len(levels))
    needed = (end - first).astype(np.float32) * np.float32(options.vad_proportion_threshold)
    return np.asarray(loud_before[end] - loud_before[first] >= needed)
