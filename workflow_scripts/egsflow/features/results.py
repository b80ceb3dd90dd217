"""The records and index rows of one recording, until the shard's writer takes them in turn."""

import numpy as np

from egsflow.compute.spool import Sliceable, Spool
from egsflow.errors import EgsflowError
from egsflow.features.index import Remarks, Written
from egsflow.features.settings import FeatureSettings
from egsflow.features.signal.cmn import normalized
from egsflow.features.signal.vad import Mask
from egsflow.kaldi.io.token_readers import BINARY_MARK
from egsflow.kaldi.io.token_writers import object_writer
from egsflow.kaldi.matrix import compression, formats


def _append(spool: Spool, content: bytes) -> None:
    spool.append(np.frombuffer(content, np.uint8))


class Results(Remarks):
    """Offsets are within its own records."""

    def __init__(self, settings: FeatureSettings) -> None:
        super().__init__()
        self._settings, self.records, self.vad_records = settings, Spool(), Spool()
        self.written: list[Written] = []

    def add(self, row: Written, features: Sliceable, is_voiced: Mask) -> None:
        settings, after_key = self._settings, len(row.id) + 1
        is_kept = is_voiced if settings.remove_silence else np.ones_like(is_voiced)
        values = normalized(features, is_kept, settings)
        offset, vad_offset = len(self.records) + after_key, len(self.vad_records) + after_key
        self._add_matrix(row.id, values)
        if not settings.remove_silence:
            (writer := object_writer(text=False)).vector(is_voiced)
            _append(self.vad_records, b"%b %b" % (row.id, writer.value()))
        frames, at, vad_at = (b"%d" % each for each in (len(values), offset, vad_offset))
        self.written.append(row._replace(frames=frames, offset=at, vad_offset=vad_at))

    def _add_matrix(self, key: bytes, values: Spool) -> None:
        compress, shape = self._settings.compress, (len(values), values[:1].shape[1])
        if (shape[0] + 8) * shape[1] * (1 if compress else 4) > formats.MAX_MATRIX_BYTES:
            raise EgsflowError("its features are above the limit of 2 GiB; cut it into segments")
        if not all(abs(each).max() < compression.LARGEST_VALUE / 4 for each in values.blocks()):
            raise EgsflowError("its features hold NaN or Inf")
        _append(self.records, b"%b %b" % (key, BINARY_MARK))
        if not compress:
            _append(self.records, formats.fm_start(*shape))
            for block in values.blocks():
                self.records.append(block.view(np.uint8).ravel())
        elif values.is_in_memory:
            self.records.append(compression.compress_each(values[:][None])[0])
        else:
            compression.compress_in_passes(values.blocks, shape, self.records.append)
