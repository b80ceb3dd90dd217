"""The reader of a CorpusSource, which turns a sampler's spans into stored features."""

import numpy as np

from egsflow.corpus.chunk_reader import ChunkReader
from egsflow.errors import EgsflowError
from egsflow.kaldi.egs.xvector import ChunkCoding, chunk_key
from egsflow.minibatch.block_arrays import Allocate
from egsflow.minibatch.source import FIRST_FEATURES, FIRST_LABELS, Examples
from egsflow.minibatch.sources.corpus_tables import OpenCorpus
from egsflow.minibatch.sources.sampler import Spans
from egsflow.wording import as_text

_AS_STORED = ChunkCoding(compress=False, requantize=False)


class FeatureSpanReader:
    """It draws nothing. Threads may share one."""

    def __init__(self, corpus: OpenCorpus) -> None:
        self._corpus = corpus
        self._chunks = ChunkReader(corpus.reader, corpus.dim, _AS_STORED, repeats=True)

    def read(self, spans: Spans, allocate: Allocate) -> Examples:
        table = self._corpus.reader.utterances
        rows = self._corpus.rows[spans.utterances]
        features = allocate((len(rows), spans.length, self._corpus.dim))
        try:
            real_starts = self._chunks.decode(rows, spans.starts, features)
        finally:
            # After the reads, so that a change during them counts too.
            if changed := table.changed_source(rows):
                raise EgsflowError(f"{changed} has changed or gone since the source was opened")

        labels = table.labels[rows].astype(np.int64)
        chunks = zip(table.ids[rows].tolist(), real_starts.tolist(), labels.tolist(), strict=True)
        keys = [
            as_text(chunk_key(name, start, spans.length, label)) for name, start, label in chunks
        ]
        return Examples(keys, {FIRST_FEATURES: features}, {FIRST_LABELS: labels})
