"""Fresh chunks of every utterance, straight from the features."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from egsflow.corpus.arrays import factorize
from egsflow.minibatch.arguments import whole
from egsflow.minibatch.source import FIRST_LABELS, Block
from egsflow.minibatch.sources.corpus_tables import Folder, open_corpus
from egsflow.minibatch.sources.feature_spans import FeatureSpanReader
from egsflow.minibatch.sources.sampler import ChunkSampler, length_range
from egsflow.minibatch.sources.streams import label_stream
from egsflow.plan.sets import TRAIN
from egsflow.store import migration
from egsflow.store.zips import joined
from egsflow.wording import as_text


class CorpusSource:
    """Chunks of a data directory's features, with no egs. Give it to `Minibatches`.

    A sweep is one fresh chunk of every utterance, in a new order, with exactly the stored values.
    An utterance that is shorter than the chunk is repeated to fill it. Labels are speakers, and
    keys are `utterance-start-length-label`.

    Args:
        data_dir: A Kaldi data directory. It may be an egs directory that egsflow made, whose
            filters and labels then apply.
        frames: The length of a chunk, or (shortest, longest). Each step draws one length from
            that range, the same on all ranks.
        subset: For an egs directory: "train" (the default), "valid" or "train_subset".
        chunks_per_speaker: Above 1, each rank's batch is distinct speakers with that many chunks
            each, side by side, from different recordings. It must divide the batch size.
        feature_dir: A copy of the folder that holds the feature files, to read instead.

    Attributes:
        dim: The number of features in a frame.
        speakers: Their names, by label.
        total_frames: Those of a sweep, in which every chunk counts as the middle of `frames`.
        fingerprint: Names the data and the settings in a saved state.
        is_validation: Whether `subset` is other than "train"; see `Source`.

    Example:
        >>> source = egsflow.CorpusSource("example/data", frames=(200, 400), chunks_per_speaker=4)
        >>> batch = next(iter(egsflow.Minibatches(source, 32)))
        >>> len(source.speakers), len(set(batch.labels))
        (20, 8)
    """

    def __init__(
        self,
        data_dir: Folder,
        frames: int | tuple[int, int] = (200, 400),
        *,
        subset: str | None = None,
        chunks_per_speaker: int = 1,
        feature_dir: Folder | None = None,
    ) -> None:
        self._chunk_lengths = length_range(frames)
        self._group_size = whole("chunks_per_speaker", chunks_per_speaker, 1)
        self._corpus = open_corpus(Path(data_dir).absolute(), subset, feature_dir)
        recordings = self._corpus.recordings() if self._group_size > 1 else None
        self._sampler = self._make_sampler(recordings)
        self._reader = FeatureSpanReader(self._corpus)

        self.dim = self._corpus.dim
        self.speakers = [as_text(speaker) for speaker in self._corpus.speakers]
        self.total_frames = self._sampler.total_frames
        self.fingerprint = self._fingerprint_of(self._sampler)
        self.is_validation = subset not in (None, TRAIN.name)

    def _make_sampler(self, recordings: NDArray[np.int32] | None) -> ChunkSampler:
        table = self._corpus.reader.utterances
        frames = table.frames[self._corpus.rows]
        labels = table.labels[self._corpus.rows]
        return ChunkSampler(frames, labels, recordings, self._chunk_lengths, self._group_size)

    def _fingerprint_of(self, sampler: ChunkSampler) -> str:
        ids = self._corpus.reader.utterances.ids[self._corpus.rows]
        return sampler.fingerprint(joined(b" ", ids), self.dim)

    def earlier_identity(self) -> tuple[int, str]:
        """The `total_frames` and `fingerprint` by which an earlier release's states know it.

        That release grouped utterances into recordings by other rules. See `Source`.

        Example:
            >>> source = egsflow.CorpusSource("example/data")
            >>> source.earlier_identity() == (source.total_frames, source.fingerprint)
            True
        """
        if self._group_size == 1:
            return self.total_frames, self.fingerprint
        corpus = self._corpus
        originals = corpus.all_originals() or corpus.reader.utterances.ids.tolist()
        served = [originals[row] for row in corpus.rows]
        _, recordings = factorize(migration.sampled_recordings(served, corpus.data_dir))
        sampler = self._make_sampler(recordings)
        return sampler.total_frames, self._fingerprint_of(sampler)

    def label_counts(self, stream: str | None = None) -> NDArray[np.int64]:
        """The chunks of each speaker in a sweep, by label.

        Args:
            stream: The name of a label stream. The only one is "output".

        Example:
            >>> egsflow.CorpusSource("example/data").label_counts()[:3]
            array([10, 10, 10])
        """
        counts = self._sampler.label_counts(len(self.speakers))
        return label_stream({FIRST_LABELS: counts}, stream)

    def blocks(self, seed: int, sweep: int) -> list[Block]:
        """A sweep, as one block. `Minibatches` calls this, and so does a wrapper; see `Block`.

        Args:
            seed: Decides the order and the chunks, with `sweep`.
            sweep: The number of the sweep, from 0.

        Example:
            >>> [block] = egsflow.CorpusSource("example/data").blocks(seed=0, sweep=0)
            >>> len(block.lengths)
            200
        """
        return self._sampler.blocks(seed, sweep, self._reader.read)
