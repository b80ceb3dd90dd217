"""The last step: records and index rows, kept until the shard's writer takes them in turn."""

import numpy as np

from egsflow.compute.spool import Spool
from egsflow.errors import EgsflowError
from egsflow.features.index import Remarks, Written
from egsflow.features.settings import FeatureSettings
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
        self._settings = settings
        self.records = Spool()
        self.vad_records = Spool()
        self.written: list[Written] = []

    def write(self, row: Written, frames: Spool, is_voiced: Mask) -> None:
        after_key = len(row.id) + 1
        row = row._replace(
            frames=b"%d" % len(frames),
            offset=b"%d" % (len(self.records) + after_key),
            vad_offset=b"%d" % (len(self.vad_records) + after_key),
        )
        self._add_matrix(row.id, frames)
        if not self._settings.remove_silence:
            writer = object_writer(text=False)
            writer.vector(is_voiced)
            _append(self.vad_records, b"%b %b" % (row.id, writer.value()))
        self.written.append(row)

    def _add_matrix(self, key: bytes, values: Spool) -> None:
        compress = self._settings.compress
        dim = values[:1].shape[1]
        shape = (len(values), dim)
        value_bytes = 1 if compress else 4
        if (len(values) + 8) * dim * value_bytes > formats.MAX_MATRIX_BYTES:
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
