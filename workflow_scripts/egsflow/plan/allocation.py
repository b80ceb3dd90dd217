"""Drawing an archive's chunks. Nothing is drawn and rejected, so it always ends."""

import numpy as np
from numpy.typing import NDArray

from egsflow.plan import layout
from egsflow.plan.corpus import Corpus
from egsflow.plan.settings import Settings
from egsflow.randomness import RandomStream

Rows = NDArray[np.int64]
_FRAME_BITS = 31


class Pool:
    """The utterances of one archive set, by speaker and then longest first.

    A speaker's utterances that are long enough for a chunk are thus a prefix of its stretch.
    """

    def __init__(self, corpus: Corpus, archive_set: layout.ArchiveSet, settings: Settings) -> None:
        self.repeats = settings.num_repeats if archive_set is layout.TRAIN else 1
        self._frames = corpus.utterances.frames
        rows = corpus.rows[archive_set.name]
        labels = corpus.utterances.labels[rows].astype(np.int64)
        keys = self._key(labels, self._frames[rows])
        order = np.argsort(keys, kind="stable")
        self._rows, self._keys = rows[order], keys[order]
        self.labels = np.flatnonzero(np.bincount(labels))
        self._first = np.searchsorted(labels[order], self.labels)
        self.longest = self._frames[self._rows[self._first]]

    @staticmethod
    def _key(labels: Rows, frames: NDArray[np.int32] | int) -> Rows:
        return (labels << _FRAME_BITS) - frames

    def speakers_for(self, length: int) -> Rows:
        """Places in `labels` of the speakers with an utterance that long."""
        return np.flatnonzero(self.longest >= length)

    def draw(self, length: int, count: int, stream: RandomStream) -> tuple[Rows, Rows]:
        """Rows and start frames, sorted, dealt from a deck with each speaker `repeats` times."""
        speakers = self.speakers_for(length)
        deck_size = len(speakers) * self.repeats
        cards = np.arange(count) if count == deck_size else stream.permutation(deck_size)[:count]
        rows, starts = self.draw_for(speakers[cards // self.repeats], length, stream)
        order = np.argsort((rows << _FRAME_BITS) + starts, kind="stable")
        return rows[order], starts[order]

    def draw_for(self, speakers: Rows, length: int, stream: RandomStream) -> tuple[Rows, Rows]:
        """One chunk for each of the given places in `labels`."""
        ends = np.searchsorted(self._keys, self._key(self.labels, length), side="right")
        choices = stream.below((ends - self._first)[speakers], len(speakers))
        rows = self._rows[self._first[speakers] + choices]
        return rows, stream.below(self._frames[rows] - length + 1, len(rows))
