"""Fresh chunks of every utterance, straight from the features."""

import logging
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from egsflow.compute.randomness import Purpose, SeededRandom
from egsflow.corpus.arrays import factorize
from egsflow.corpus.chunk_reader import ChunkReader
from egsflow.errors import EgsflowError
from egsflow.kaldi.egs.xvector import ChunkCoding, chunk_key
from egsflow.minibatch.arguments import whole
from egsflow.minibatch.source import (
    FIRST_FEATURES,
    FIRST_LABELS,
    Block,
    DrawnBlock,
    Examples,
    Indexes,
    allocator,
    equal_lengths,
)
from egsflow.minibatch.sources.corpus_tables import Folder, open_corpus
from egsflow.minibatch.sources.latest import Latest
from egsflow.minibatch.sources.speaker_groups import SpeakerGroups
from egsflow.minibatch.sources.streams import label_stream
from egsflow.store import migration
from egsflow.store.digests import digest_of
from egsflow.store.zips import joined
from egsflow.wording import as_text, counted

logger = logging.getLogger("egsflow")
_AS_STORED = ChunkCoding(compress=False, requantize=False)
_LONGEST_CHUNK = 1_000_000


def _length_range(frames: int | tuple[int, int]) -> range:
    bounds = list(frames) if isinstance(frames, tuple | list) else [frames, frames]
    numbers = [whole("frames", each, 1) for each in bounds]
    if len(numbers) != 2 or not numbers[0] <= numbers[1] <= _LONGEST_CHUNK:
        raise EgsflowError(
            f"frames is a length or (shortest, longest), up to {_LONGEST_CHUNK:,}, not {frames!r}"
        )
    return range(numbers[0], numbers[1] + 1)


class CorpusSource:
    """A sweep is one fresh chunk of every utterance. Each step draws its length from `frames`.

    `data_dir` may be an egs directory, whose filters, labels and `subset` then apply. With
    `chunks_per_speaker` above 1, a batch is distinct speakers with that many chunks each.
    `feature_dir` has a copy of the feature files, to read instead.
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
        self._lengths = _length_range(frames)
        self._group_size = size = whole("chunks_per_speaker", chunks_per_speaker, 1)
        corpus = open_corpus(Path(data_dir).absolute(), subset, feature_dir)
        self._table, self._rows = corpus.reader.utterances, corpus.rows
        self._reader = ChunkReader(corpus.reader, corpus.dim, _AS_STORED, repeats=True)
        self.dim, self.speakers = corpus.dim, list(map(as_text, corpus.speakers))
        self._corpus = corpus
        recordings = corpus.recordings() if size > 1 else None
        self._groups, self.total_frames, self.fingerprint = self._grouped(recordings)
        self._nominal = equal_lengths(self._group_frames, self.total_frames // self._group_frames)
        self._latest, self._has_warned = Latest(), False

    @property
    def _group_frames(self) -> int:
        """What a group counts for on the timeline."""
        return self._group_size * self._lengths[(len(self._lengths) - 1) // 2]

    def _grouped(
        self, recordings: NDArray[np.int32] | None
    ) -> tuple[SpeakerGroups | None, int, str]:
        """The groups, the frames of a sweep and the fingerprint that these recordings give."""
        table, rows = self._table, self._rows
        drawn_from = [table.frames[rows], table.labels[rows]]
        groups = None
        count = len(rows)
        if recordings is not None:
            drawn_from.append(recordings)
            groups = SpeakerGroups(table.labels[rows], recordings, self._group_size)
            count = int(groups.counts.sum())
        ids = joined(b" ", table.ids[rows])
        shape = [self._lengths[0], self._lengths[-1], self._group_size, self.dim]
        fingerprint = digest_of(ids, *(each.tobytes() for each in drawn_from), shape)[:16]
        return groups, count * self._group_frames, fingerprint

    def earlier_identity(self) -> tuple[int, str]:
        """The `total_frames` and `fingerprint` by which an earlier release's states know it."""
        corpus = self._corpus
        if self._group_size == 1:
            return self.total_frames, self.fingerprint
        originals = corpus.all_originals() or self._table.ids.tolist()
        names = migration.sampled_recordings([originals[n] for n in self._rows], corpus.data_dir)
        return self._grouped(factorize(names)[1])[1:]

    def label_counts(self, stream: str | None = None) -> NDArray[np.int64]:
        counts = np.bincount(self._table.labels[self._rows], minlength=len(self.speakers))
        if self._groups:
            counts[self._groups.speakers] = self._groups.counts * self._group_size
        return label_stream({FIRST_LABELS: counts}, stream)

    def _check_batch_size(self, batch_size: int, world_size: int = 1) -> None:
        if batch_size % (size := self._group_size):
            raise EgsflowError(f"chunks_per_speaker ({size}) must divide batch_size ({batch_size})")
        if self._groups and batch_size // size > (present := len(self._groups.speakers)):
            raise EgsflowError(
                f"a batch of {batch_size:,} needs {batch_size // size:,} distinct speakers, "
                f"and there are {counted(present, 'speaker')}"
            )

    def blocks(self, seed: int, sweep: int) -> list[Block]:
        read_share = partial(self._read, seed, sweep)

        def read(indexes: Indexes) -> Examples:
            """For a user's source that wraps this one."""
            return read_share(range(indexes[0], indexes[-1] + 1), indexes)

        def length_at(first: int) -> int:
            return self._step(seed, sweep, first)[0]

        return [DrawnBlock(self._nominal, read, self._group_size, length_at, read_share)]

    def _step(self, seed: int, sweep: int, first: int) -> tuple[int, SeededRandom]:
        """Its length, and the generator of its chunks' starts."""
        random = SeededRandom(seed, Purpose.STEP, sweep, first)
        return self._lengths[random.below(len(self._lengths), 1).item()], random

    def _sweep(self, seed: int, sweep: int) -> tuple[Indexes, Indexes]:
        """The rows of each group, and the groups' order."""
        random = SeededRandom(seed, Purpose.SWEEP, sweep)
        if not self._groups:
            return self._rows[:, None], random.permutation(len(self._rows))
        members, order = self._groups.draw(random)
        return self._rows[members], order

    def _rows_at(self, seed: int, sweep: int, share: Indexes) -> Indexes:
        members, order = self._latest.get((seed, sweep), partial(self._sweep, seed, sweep))
        groups = order[share]
        if self._groups and len(set(self._table.labels[members[groups, 0]].tolist())) < len(share):
            self._check_batch_size(len(share) * self._group_size)
            random = SeededRandom(seed, Purpose.STAND_INS, sweep, share.item(0))
            groups = self._groups.stand_ins(groups, random)
            if not self._has_warned:
                self._has_warned = True
                logger.warning(
                    "a speaker has too many utterances to be just once in each batch of "
                    f"{len(share):,} speakers, so others stand in for some of them in each sweep; "
                    "a smaller batch or a larger chunks_per_speaker misses fewer"
                )
        return members[groups].ravel()

    def _read(self, seed: int, sweep: int, step: range, share: Indexes) -> Examples:
        table, rows = self._table, self._rows_at(seed, sweep, share)
        length, random = self._step(seed, sweep, step.start)
        fractions = random.fractions(len(step) * self._group_size).reshape(len(step), -1)
        choices = np.maximum(table.frames[rows] - length, 0) + 1
        starts = (fractions[share - step.start].ravel() * choices).astype(np.int64)
        values = allocator.get()((len(rows), length, self.dim))
        try:
            real_starts = self._reader.decode(rows, starts, values)
        finally:  # After the reads, so that a change during them counts too.
            if changed := table.changed_source(rows):
                raise EgsflowError(f"{changed} has changed or gone since the source was opened")
        labels = table.labels[rows].astype(np.int64)
        parts = (
            table.ids[rows].tolist(),
            real_starts.tolist(),
            [length] * len(rows),
            labels.tolist(),
        )
        keys = list(map(as_text, map(chunk_key, *parts)))
        return Examples(keys, {FIRST_FEATURES: values}, {FIRST_LABELS: labels})
