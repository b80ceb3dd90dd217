"""The fifth step, which both commands take: the frames that are kept, normalized."""

import numpy as np

from egsflow.compute.spool import Sliceable, Spool
from egsflow.features.index import SILENT, LeftOutError
from egsflow.features.settings import FeatureSettings
from egsflow.features.signal.cmn import normalized
from egsflow.features.signal.vad import Mask


def select(features: Sliceable, is_voiced: Mask, settings: FeatureSettings) -> Spool:
    is_kept = is_voiced if settings.remove_silence else np.ones_like(is_voiced)
    if not is_kept.any():
        raise LeftOutError(SILENT)
    return normalized(features, is_kept, settings.cmn_window, settings.center, settings.norm_vars)
