"""Whole utterances, with what sequence training needs."""

import os
from collections.abc import Container
from functools import partial

import numpy as np
from numpy.typing import NDArray

from egsflow.compute.randomness import Purpose, SeededRandom
from egsflow.errors import EgsflowError
from egsflow.kaldi.io.filenames import open_input
from egsflow.kaldi.io.table_reader import naming_utterance
from egsflow.kaldi.io.text_tables import numbered_lines
from egsflow.kaldi.labels.alignments import read_phone_lengths
from egsflow.kaldi.labels.lattices import Lattice, read_lattice_entry, skip_lattice_entry
from egsflow.kaldi.matrix.features import FeatureFiles
from egsflow.kaldi.matrix.formats import copy_rows
from egsflow.minibatch.source import Block, Examples, Indexes
from egsflow.minibatch.sources.streams import (
    FeatureStream,
    LabelStream,
    Streams,
    Tables,
    UtteranceTable,
    label_stream,
)
from egsflow.wording import as_text

NO_LABEL = -1
Sized = list[tuple[bytes, int]]


class UtteranceSource:
    """Utterances in random order. Features are padded with 0, and per-frame labels with -1.

    `features` and `labels` are an rspecifier each, or several by name. `phones` is an rspecifier
    of `ali-to-phones --write-lengths`, `lattices` one of either kind of lattice, and
    `transcripts` the path of a Kaldi `text` file.
    """

    def __init__(
        self,
        features: Tables,
        labels: Tables | None = None,
        *,
        phones: str | None = None,
        transcripts: str | os.PathLike[str] | None = None,
        lattices: str | None = None,
    ) -> None:
        self._phones = None if phones is None else UtteranceTable(phones, read_phone_lengths)
        self._lattices = None if lattices is None else UtteranceTable(lattices, skip_lattice_entry)
        self._transcripts = (
            None if transcripts is None else _read_transcripts(os.fspath(transcripts))
        )
        others: dict[str, Container[bytes]] = {
            table.name: table.locations for table in (self._phones, self._lattices) if table
        }
        if self._transcripts is not None:
            others[str(transcripts)] = self._transcripts
        self._streams = streams = Streams(features, labels, others)
        self._counts = {
            name: streams.count_labels(each, False) for name, each in streams.labels.items()
        }
        self._files = FeatureFiles()
        self.dim = next(iter(self._streams.features.values())).dim
        self.total_frames = streams.total_frames
        self.fingerprint = streams.fingerprint("utterances")

    def label_counts(self, stream: str | None = None) -> NDArray[np.int64]:
        return label_stream(self._counts, stream).copy()

    def blocks(self, seed: int, sweep: int) -> list[Block]:
        order = SeededRandom(seed, Purpose.SWEEP, sweep).permutation(len(self._streams.ids))
        return [Block(self._streams.lengths[order], partial(self._read, order))]

    def _read(self, order: Indexes, indexes: Indexes) -> Examples:
        streams, rows = self._streams, order[indexes]
        ids, lengths = [streams.ids[row] for row in rows.tolist()], streams.lengths[rows]
        sized, shape = list(zip(ids, lengths.tolist(), strict=True)), (len(ids), int(lengths.max()))
        examples = Examples(
            keys=list(map(as_text, ids)),
            features={
                name: self._features(each, sized, shape) for name, each in streams.features.items()
            },
            labels={
                name: self._labels(each, sized, shape) for name, each in streams.labels.items()
            },
            lengths=lengths,
            sentence_ends=np.arange(shape[1]) == lengths[:, None] - 1,
        )
        if self._phones:
            examples.phone_boundaries = self._boundaries(self._phones, sized, shape)
        if self._transcripts is not None:
            examples.transcripts = [
                list(map(as_text, self._transcripts[key].split())) for key in ids
            ]
        if self._lattices:
            examples.lattices = [self._lattice(self._lattices, *each) for each in sized]
        return examples

    def _features(
        self, stream: FeatureStream, sized: Sized, shape: tuple[int, int]
    ) -> NDArray[np.float32]:
        padded = np.zeros((*shape, stream.dim), np.float32)
        for row, (utterance, frames) in zip(padded, sized, strict=True):
            copy_rows(stream.read(utterance, self._files, frames), 0, row[:frames])
        return padded

    def _labels(
        self, stream: LabelStream, sized: Sized, shape: tuple[int, int]
    ) -> NDArray[np.int64]:
        entries = [stream.read(utterance, self._files, frames) for utterance, frames in sized]
        if not stream.is_per_frame:
            return np.concatenate(entries, dtype=np.int64)
        padded = np.full(shape, NO_LABEL, np.int64)
        for row, entry in zip(padded, entries, strict=True):
            row[: len(entry)] = entry
        return padded

    def _boundaries(
        self, table: UtteranceTable, sized: Sized, shape: tuple[int, int]
    ) -> NDArray[np.int64]:
        boundaries = np.zeros(shape, np.int64)
        for row, (utterance, frames) in zip(boundaries, sized, strict=True):
            phones, durations = table.parse(utterance, self._files, read_phone_lengths).T
            table.require_frames(utterance, int(durations.sum()), frames)
            row[np.cumsum(durations) - durations] = phones
        return boundaries

    def _lattice(self, table: UtteranceTable, utterance: bytes, frames: int) -> Lattice:
        lattice = table.parse(utterance, self._files, read_lattice_entry)
        with naming_utterance(utterance, table.name):
            found = lattice.num_frames
        table.require_frames(utterance, found, frames)
        return lattice


def _read_transcripts(path: str) -> dict[bytes, bytes]:
    """Unlike other tables' values, a transcript may be empty."""
    transcripts: dict[bytes, bytes] = {}
    with open_input(path) as stream:
        for number, line in numbered_lines(stream, path):
            if words := line.split():
                text = b" ".join(words[1:])
                if transcripts.setdefault(words[0], text) != text:
                    raise EgsflowError(
                        f"{path}, line {number}: {as_text(words[0])} has two transcripts"
                    )
    return transcripts
