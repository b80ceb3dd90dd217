"""The reader of a CorpusSource, which turns a sampler's spans into stored features."""

import numpy as np

from egsflow.compute.array_types import Floats, Numbers
from egsflow.corpus.chunk_reader import ChunkReader
from egsflow.errors import EgsflowError
from egsflow.kaldi.egs.xvector import ChunkCoding
from egsflow.minibatch.block_arrays import Allocate
from egsflow.minibatch.source import FIRST_FEATURES, Examples
from egsflow.minibatch.sources.corpus_tables import OpenCorpus
from egsflow.minibatch.sources.mixture import Mixture
from egsflow.minibatch.sources.sampler import Spans

_AS_STORED = ChunkCoding(compress=False, requantize=False)


class FeatureSpanReader:
    """It draws nothing. Threads may share one."""

    def __init__(self, corpora: list[OpenCorpus], mixture: Mixture) -> None:
        self._corpora = corpora
        self._roster = mixture.roster
        self._labelling = mixture.labelling
        self._dim = corpora[0].dim
        self._chunks = [
            ChunkReader(corpus.reader, self._dim, _AS_STORED, repeats=True) for corpus in corpora
        ]

    def read(self, spans: Spans, allocate: Allocate) -> Examples:
        rows = self._roster.rows[spans.utterances]
        features = allocate((len(rows), spans.length, self._dim))
        if len(self._corpora) == 1:
            starts = self._decode(0, rows, spans.starts, features)
        else:
            starts = np.empty_like(spans.starts)
            numbers = self._roster.corpus_numbers[spans.utterances]
            for number in set(numbers.tolist()):
                own = np.flatnonzero(numbers == number)
                part = np.empty_like(features[: len(own)])
                starts[own] = self._decode(number, rows[own], spans.starts[own], part)
                features[own] = part
        keys, labels = self._labelling.label(spans.utterances, starts, spans.length)
        return Examples(keys, {FIRST_FEATURES: features}, labels)

    def _decode(self, corpus_number: int, rows: Numbers, starts: Numbers, out: Floats) -> Numbers:
        """Returns where the chunks really start."""
        try:
            return np.asarray(self._chunks[corpus_number].decode(rows, starts, out))
        finally:
            # After the reads, so that a change during them counts too.
            if changed := self._corpora[corpus_number].reader.utterances.changed_source(rows):
                raise EgsflowError(f"{changed} has changed or gone since the source was opened")
