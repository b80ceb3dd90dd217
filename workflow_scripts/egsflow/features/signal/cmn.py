"""Sliding mean normalization and the selection of frames, with Kaldi's exact values."""

import numpy as np

from egsflow.compute.spool import Sliceable, Spool
from egsflow.features.settings import FeatureSettings
from egsflow.features.signal import kernels
from egsflow.features.signal.vad import Mask

_BLOCK_FRAMES = 1 << 14


def normalized(features: Sliceable, is_kept: Mask, settings: FeatureSettings) -> Spool:
    """The kept frames. Their means are over all frames, silent ones too."""
    result, total = Spool(), len(features)
    span, sums = np.zeros(2, np.int64), None
    for begin in range(0, total, _BLOCK_FRAMES):
        is_own = is_kept[begin : begin + _BLOCK_FRAMES]
        if not settings.cmn_window:
            result.append(features[begin : begin + len(is_own)][is_own])
            continue
        # The block's last frame too, so that the sums keep up through a long silence.
        times = begin + np.append(np.flatnonzero(is_own), len(is_own) - 1)
        spans = kernels.spans_of(times, total, settings.cmn_window, settings.center)
        offset = int(span[0])
        rows = features[offset : spans[-1, 1]]
        sums = np.zeros((2, rows.shape[1])) if sums is None else sums
        out = np.empty((len(times), rows.shape[1]), np.float32)
        kernels.subtract_means(rows, offset, times, spans, span, sums, settings.norm_vars, out)
        result.append(out[:-1])
    return result
