"""The chunks of an egs directory."""

import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from egsflow.corpus.tables import read_text_table, whole_numbers
from egsflow.digests import digest_of
from egsflow.egs_dir.archive_set import ArchiveSetView
from egsflow.errors import EgsflowError
from egsflow.kaldi.egs.xvector import split_key
from egsflow.kaldi.matrix.formats import copy_rows
from egsflow.minibatch.source import (
    FIRST_FEATURES,
    FIRST_LABELS,
    Block,
    Examples,
    Indexes,
    equal_lengths,
)
from egsflow.minibatch.sources.latest import Scratch
from egsflow.minibatch.sources.stored_chunks import PlannedChunks, StoredChunks
from egsflow.minibatch.sources.streams import (
    FeatureStream,
    LabelStream,
    add_counts,
    label_stream,
    open_streams,
)
from egsflow.plan.chunks import Chunks, load_shuffled_chunks
from egsflow.plan.sample import Pool
from egsflow.plan.sets import SETS
from egsflow.plan.split_corpus import load_corpus, require_unchanged_features
from egsflow.plan.store import load_plan
from egsflow.randomness import Purpose, SeededRandom
from egsflow.wording import as_text


class ChunkSource:
    """An egs directory, ours or Kaldi's, dumped or virtual. A batch has one chunk length.

    `subset` is "train", "train_subset" or "valid". With `resample`, every sweep has fresh chunks,
    read from the features. `features` and `labels` add streams, by name, from tables keyed by
    utterance; the directory's own are "input" and "output".
    """

    def __init__(
        self,
        egs_dir: str | os.PathLike[str],
        subset: str = "train",
        *,
        resample: bool = False,
        features: Mapping[str, str] | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> None:
        if subset not in SETS:
            raise EgsflowError(f"subset is one of {', '.join(SETS)}, not {subset!r}")
        self._egs_dir, self._set = Path(egs_dir).absolute(), SETS[subset]
        self._view = view = ArchiveSetView(self._egs_dir, self._set)
        self._features, self._labels = open_streams(features, labels)
        if {FIRST_FEATURES, FIRST_LABELS} & {*self._features, *self._labels}:
            raise EgsflowError(
                "give added streams as {name: rspecifier}, not named input or output"
            )
        self._frames: dict[bytes, int] = {}
        if self._features or self._labels:
            table = read_text_table(self._egs_dir / "temp/utt2num_frames")
            self._frames = dict(zip(table.keys, whole_numbers(table).tolist(), strict=True))
        self._plan = self._resampling = None
        if resample and view.manifest is None:
            raise EgsflowError(f"resample needs a plan, and {egs_dir} was not made by egsflow")
        if resample or view.is_virtual:
            self._plan = load_plan(self._egs_dir)
            require_unchanged_features(self._egs_dir)
            if resample:
                corpus = load_corpus(self._egs_dir)
                self._resampling = corpus.utterances, Pool(corpus, self._set, self._plan.settings)
        self._scratch = Scratch()
        self.total_frames = sum(map(int.__mul__, view.lengths, view.counts))
        self.fingerprint = digest_of(
            subset, view.lengths, view.counts, view.contents, bool(resample)
        )[:16]

    def label_counts(self, stream: str | None = None) -> NDArray[np.int64]:
        """Of the stored plan; a resampled sweep's differ where it deals only part of the deck."""
        added = label_stream({FIRST_LABELS: None, **self._labels}, stream)
        if added is None:
            return self._view.label_counts()
        counts = np.zeros(0, np.int64)
        for place in range(len(self._view.counts)):
            keys = self._planned(place).keys() if self._plan else self._view.index(place).keys
            with self._scratch:
                for key in keys:
                    counts = add_counts(counts, self._added_labels(added, key))
        return counts

    def blocks(self, seed: int, sweep: int) -> list[Block]:
        view = self._view
        order = SeededRandom(seed, Purpose.SWEEP, sweep).permutation(len(view.counts)).tolist()
        return [
            Block(
                equal_lengths(view.lengths[place], view.counts[place]),
                self._scratch.guarding(self._read, seed, sweep, place),
            )
            for place in order
        ]

    def _planned(self, place: int) -> Chunks:
        assert self._plan is not None
        return load_shuffled_chunks(self._plan.archives_of(self._set)[place], self._egs_dir)

    def _open(
        self, seed: int, sweep: int, place: int
    ) -> tuple[StoredChunks | PlannedChunks, Indexes]:
        view, files = self._view, self._scratch.files
        view.require_same_run()
        length, count = view.lengths[place], view.counts[place]
        order = SeededRandom(seed, Purpose.SWEEP, sweep, place).permutation(count)
        if self._plan is None:
            return StoredChunks(view, place, files), order
        if self._resampling is None:
            chunks = self._planned(place)
        else:
            utterances, pool = self._resampling
            random = SeededRandom(seed, Purpose.RESAMPLING, self._set.number, sweep, place)
            chunks = Chunks.from_draw(utterances, *pool.draw(length, count, random), length)
        return PlannedChunks(chunks, self._plan, self._egs_dir, files), order

    def _read(self, seed: int, sweep: int, place: int, places: Indexes) -> Examples:
        reader, order = self._scratch.latest(
            (seed, sweep, place), partial(self._open, seed, sweep, place)
        )
        batch = reader.read(order[places])
        features, labels = {FIRST_FEATURES: batch.features}, {FIRST_LABELS: batch.labels}
        for name, stream in self._features.items():
            features[name] = np.stack([self._added_features(stream, key) for key in batch.keys])
        for name, table in self._labels.items():
            rows = np.array([self._added_labels(table, key) for key in batch.keys], np.int64)
            labels[name] = rows if table.is_per_frame else rows[:, 0]
        return Examples(list(map(as_text, batch.keys)), features, labels)

    def _locate(self, key: bytes) -> tuple[bytes, int, int, int]:
        """The chunk's utterance, start and length, and the frames that its streams must have."""
        utterance, start, length = split_key(key)
        if start + length > self._frames.get(utterance, 0):
            raise EgsflowError(
                f"{as_text(key)} does not fit temp/utt2num_frames in {self._egs_dir}"
            )
        return utterance, start, length, self._frames[utterance]

    def _added_features(self, stream: FeatureStream, key: bytes) -> NDArray[np.float32]:
        utterance, start, length, frames = self._locate(key)
        matrix = stream.read(utterance, self._scratch.files, frames)
        chunk = np.empty((length, stream.dim), np.float32)
        copy_rows(matrix, start, chunk)
        return chunk

    def _added_labels(self, stream: LabelStream, key: bytes) -> NDArray[np.int32]:
        utterance, start, length, frames = self._locate(key)
        labels = stream.read(utterance, self._scratch.files, frames)
        return labels[start : start + length] if stream.is_per_frame else labels
