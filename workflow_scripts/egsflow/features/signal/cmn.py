"""Sliding mean normalization and the selection of frames, with Kaldi's exact values."""

import numpy as np
from numpy.typing import NDArray

from egsflow.features.settings import FeatureSettings
from egsflow.features.signal import kernels
from egsflow.features.signal.vad import Mask
from egsflow.spool import Sliceable, Spool

_BLOCK_FRAMES = 1 << 14
# Kaldi's --min-cmn-window, for a span that looks back.
_SHORTEST_LOOK_BACK = 100


def _spans(times: NDArray[np.int64], total: int, settings: FeatureSettings) -> NDArray[np.int64]:
    """The frames that each is normalized by. At the edges, a span shifts instead of shrinking."""
    size = settings.cmn_window
    first = np.maximum(times - (size // 2 if settings.center else size), 0)
    end = first + size if settings.center else np.maximum(times + 1, _SHORTEST_LOOK_BACK)
    first = np.maximum(first - np.maximum(end - total, 0), 0)
    return np.column_stack([first, np.minimum(end, total)])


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
        spans, offset = _spans(times, total, settings), int(span[0])
        rows = features[offset : spans[-1, 1]]
        sums = np.zeros((2, rows.shape[1])) if sums is None else sums
        out = np.empty((len(times), rows.shape[1]), np.float32)
        kernels.subtract_means(rows, offset, times, spans, span, sums, settings.norm_vars, out)
        result.append(out[:-1])
    return result
