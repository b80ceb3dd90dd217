"""The chunks of an egs directory."""

import logging
import os
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from egsflow.compute.randomness import Purpose, SeededRandom
from egsflow.corpus.chunk_reader import ChunkReader
from egsflow.corpus.tables import read_text_table, whole_numbers
from egsflow.egs_dir.archive_set import ArchiveSetView
from egsflow.errors import EgsflowError
from egsflow.kaldi.egs.xvector import ChunkCoding, split_key
from egsflow.kaldi.matrix.features import FeatureFiles
from egsflow.kaldi.matrix.formats import copy_rows
from egsflow.minibatch.source import (
    FIRST_FEATURES,
    FIRST_LABELS,
    Block,
    Examples,
    Indexes,
    allocator,
    equal_lengths,
)
from egsflow.minibatch.sources.latest import Latest
from egsflow.minibatch.sources.planned import PlannedFeatures
from egsflow.minibatch.sources.stored_chunks import StoredChunks
from egsflow.minibatch.sources.streams import (
    FeatureStream,
    LabelStream,
    add_counts,
    label_stream,
    open_streams,
)
from egsflow.plan.chunks import Chunks, load_shuffled_chunks
from egsflow.plan.sample import Pool
from egsflow.plan.sets import named_set
from egsflow.plan.split_corpus import load_corpus
from egsflow.store.digests import digest_of
from egsflow.wording import as_text, counted

logger = logging.getLogger("egsflow")
ReadChunks = Callable[[Indexes, NDArray[np.float32]], tuple[list[bytes], NDArray[np.int64]]]
"""Fills the array with some of an archive's examples, and returns their keys and labels."""


class ChunkSource:
    """An egs directory, ours or Kaldi's, dumped or virtual. A batch has one chunk length.

    `subset` is "train", "train_subset" or "valid". With `resample`, every sweep has fresh chunks,
    read from the features. `features` and `labels` add streams, by name, from tables keyed by
    utterance; the directory's own are "input" and "output". `feature_dir` has a copy of the
    feature files, to read instead.
    """

    def __init__(
        self,
        egs_dir: str | os.PathLike[str],
        subset: str = "train",
        *,
        resample: bool = False,
        features: Mapping[str, str] | None = None,
        labels: Mapping[str, str] | None = None,
        feature_dir: str | os.PathLike[str] | None = None,
    ) -> None:
        self._egs_dir, self._set = Path(egs_dir).absolute(), named_set(subset)
        self._view = view = ArchiveSetView(self._egs_dir, self._set)
        if not view.counts:
            raise EgsflowError(f"{egs_dir} has no {subset} archives")
        self._features, self._labels = open_streams(features, labels)
        if {FIRST_FEATURES, FIRST_LABELS} & {*self._features, *self._labels}:
            raise EgsflowError(
                "give added streams as {name: rspecifier}, not named input or output"
            )
        self._frames: dict[bytes, int] = {}
        if self._features or self._labels:
            table = read_text_table(self._egs_dir / "temp/utt2num_frames")
            view.require_listed("temp/utt2num_frames")
            self._frames = dict(zip(table.keys, whole_numbers(table).tolist(), strict=True))
        self._planned_features = self._plan = self._resampling = None
        if resample and view.manifest is None:
            raise EgsflowError(f"resample needs a plan, and {egs_dir} was not made by egsflow")
        if resample or view.is_virtual:
            self._planned_features = PlannedFeatures(self._egs_dir, feature_dir)
            self._plan = self._planned_features.plan
            if resample:
                corpus = load_corpus(self._egs_dir)
                self._resampling = corpus.utterances, Pool(corpus, self._set, self._plan.settings)
        elif feature_dir is not None:
            raise EgsflowError("feature_dir is for virtual egs or resample; archives need none")
        self._files, self._latest = FeatureFiles(is_compiled=True), Latest()
        self.dim = view.dim
        self.total_frames = sum(map(int.__mul__, view.lengths, view.counts))
        self.fingerprint = digest_of(
            subset, view.lengths, view.counts, view.contents, bool(resample)
        )[:16]

    @cached_property
    def speakers(self) -> list[str]:
        """By label."""
        table = read_text_table(self._egs_dir / "temp/spk2int")
        self._view.require_listed("temp/spk2int")
        return [as_text(table.keys[row]) for row in np.argsort(whole_numbers(table))]

    def _check_batch_size(self, batch_size: int, world_size: int) -> None:
        counts, step = self._view.counts, batch_size * world_size
        if small := [count for count in counts if count < step]:
            logger.warning(
                f"{len(small):,} of {counted(len(counts), 'archive')} in {self._egs_dir} have "
                f"fewer examples ({min(small):,}) than a step takes ({step:,}), and no batch spans "
                "two; raise num_repeats, or use CorpusSource"
            )

    def label_counts(self, stream: str | None = None) -> NDArray[np.int64]:
        """Of the stored plan; a resampled sweep's differ where it deals only part of the deck."""
        added = label_stream({FIRST_LABELS: None, **self._labels}, stream)
        if added is None:
            return self._view.label_counts()
        self._view.require_same_run()
        counts = np.zeros(0, np.int64)
        for archive in range(len(self._view.counts)):
            keys = self._planned(archive).keys() if self._plan else self._view.index(archive).keys
            for key in keys:
                counts = add_counts(counts, self._added_labels(added, key))
        return counts

    def blocks(self, seed: int, sweep: int) -> list[Block]:
        view = self._view
        order = SeededRandom(seed, Purpose.SWEEP, sweep).permutation(len(view.counts)).tolist()
        return [
            Block(
                equal_lengths(view.lengths[archive], view.counts[archive]),
                partial(self._read, seed, sweep, archive),
            )
            for archive in order
        ]

    def _planned(self, archive: int) -> Chunks:
        assert self._plan is not None
        return load_shuffled_chunks(self._plan.archives_of(self._set)[archive], self._egs_dir)

    def _open(self, seed: int, sweep: int, archive: int) -> tuple[ReadChunks, Indexes]:
        view, files = self._view, self._files
        view.require_same_run()
        length, count = view.lengths[archive], view.counts[archive]
        order = SeededRandom(seed, Purpose.SWEEP, sweep, archive).permutation(count)
        if self._planned_features is None:
            return StoredChunks(view, archive, files).read, order
        if self._resampling is None:
            chunks = self._planned(archive)
        else:
            utterances, pool = self._resampling
            random = SeededRandom(seed, Purpose.RESAMPLING, self._set.number, sweep, archive)
            chunks = Chunks.from_draw(utterances, *pool.draw(length, count, random), length)
        reader = self._planned_features.reader(chunks.utterances, files)
        chunks.utterances, settings = reader.utterances, self._planned_features.plan.settings
        coding = ChunkCoding(settings.compress, settings.requantize)
        return partial(_read_planned, ChunkReader(reader, view.dim, coding), chunks), order

    def _read(self, seed: int, sweep: int, archive: int, indexes: Indexes) -> Examples:
        read, order = self._latest.get(
            (seed, sweep, archive), partial(self._open, seed, sweep, archive)
        )
        values = allocator.get()((len(indexes), self._view.lengths[archive], self.dim))
        keys, speakers = read(order[indexes], values)
        features, labels = {FIRST_FEATURES: values}, {FIRST_LABELS: speakers}
        for name, stream in self._features.items():
            features[name] = np.stack([self._added_features(stream, key) for key in keys])
        for name, table in self._labels.items():
            rows = np.array([self._added_labels(table, key) for key in keys], np.int64)
            labels[name] = rows if table.is_per_frame else rows[:, 0]
        return Examples(list(map(as_text, keys)), features, labels)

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
        matrix = stream.read(utterance, self._files, frames)
        chunk = np.empty((length, stream.dim), np.float32)
        copy_rows(matrix, start, chunk)
        return chunk

    def _added_labels(self, stream: LabelStream, key: bytes) -> NDArray[np.int32]:
        utterance, start, length, frames = self._locate(key)
        labels = stream.read(utterance, self._files, frames)
        return labels[start : start + length] if stream.is_per_frame else labels


def _read_planned(
    reader: ChunkReader, planned: Chunks, indexes: Indexes, out: NDArray[np.float32]
) -> tuple[list[bytes], NDArray[np.int64]]:
    chunks = planned[indexes]
    try:
        reader.decode(chunks.rows, chunks.starts, out)
    finally:
        # After the reads, so that a change during them counts too, and explains their error.
        chunks.utterances.require_unchanged(chunks.rows)
    return chunks.keys(), chunks.labels.astype(np.int64)
