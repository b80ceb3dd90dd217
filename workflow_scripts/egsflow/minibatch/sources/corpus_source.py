"""Fresh chunks of every utterance, straight from the features."""

from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

from egsflow.corpus.arrays import factorize
from egsflow.minibatch.source import FIRST_FEATURES, FIRST_LABELS, Block
from egsflow.minibatch.sources.corpus_tables import open_corpora
from egsflow.minibatch.sources.feature_spans import FeatureSpanReader
from egsflow.minibatch.sources.mixing import ALONE, Corpora, Folder, Mixing, named_paths
from egsflow.minibatch.sources.mixture import Mixture
from egsflow.minibatch.sources.sampler import group_size_of, length_range
from egsflow.plan.sets import TRAIN
from egsflow.store import migration


class CorpusSource:
    """Chunks of a data directory's features, with no egs. Give it to `Minibatches`.

    A sweep is one fresh chunk of every utterance, in a new order, with exactly the stored values.
    An utterance that is shorter than the chunk is repeated to fill it. Labels are speakers, and
    keys are `utterance-start-length-label`.

    Args:
        data_dir: A Kaldi data directory. It may be an egs directory that egsflow made, whose
            filters and labels then apply. With a dict of several by name, ids and speakers start
            with their corpus's name and a hyphen.
        frames: The length of a chunk, or (shortest, longest). Each step draws one length from
            that range, the same on all ranks.
        subset: For an egs directory: "train" (the default), "valid" or "train_subset".
        chunks_per_speaker: Above 1, each rank's batch is distinct speakers with that many chunks
            each, side by side, from different recordings. It must divide the batch size.
        feature_dir: A copy of the folder that holds the feature files, to read instead. For
            several corpora, it may be a dict by their names.
        weights: Each corpus's share of a sweep, such as {"vox": 3, "cn": 1}. By default, the
            shares follow from the utterances, or from `speaker_balance`.
        merge_speakers: Equal speaker ids in several corpora are one person, and get no prefix.
        speakers: The `speakers` of an earlier source. They keep their labels, with or without
            utterances, and new ones follow.
        exclude: Speakers to leave out, with the copies of their speech.
        speaker_balance: From 1, all speakers alike, to 0, by their speech. By default, each
            utterance comes up once.
        class_table: A table such as "utt2lang", whose values are the labels in place of the
            speakers. `speakers` and `speaker_balance` are then about its classes.
        labels: More label streams, from tables by utterance or speaker: {"language": "utt2lang"}.
        label_names: The `label_names` of an earlier source, which keep their places.

    Attributes:
        dim: The number of features in a frame.
        speakers: Their names, or those of the classes, by label.
        label_names: For each stream of `labels`, the names by label.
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
        data_dir: Corpora,
        frames: int | tuple[int, int] = (200, 400),
        *,
        subset: str | None = None,
        chunks_per_speaker: int = 1,
        feature_dir: Corpora | None = None,
        weights: Mapping[str, float] | None = None,
        merge_speakers: bool = False,
        speakers: Iterable[str] | None = None,
        exclude: Iterable[str] | None = None,
        speaker_balance: float | None = None,
        class_table: Folder | None = None,
        labels: Mapping[str, Folder] | None = None,
        label_names: Mapping[str, Iterable[str]] | None = None,
    ) -> None:
        chunk_lengths = length_range(frames)
        group_size = group_size_of(chunks_per_speaker)
        paths = named_paths("data_dir", data_dir)
        mixing = Mixing.checked(
            list(paths),
            [FIRST_FEATURES, FIRST_LABELS],
            weights=weights,
            merge_speakers=merge_speakers,
            speakers=speakers,
            exclude=exclude,
            speaker_balance=speaker_balance,
            class_table=class_table,
            labels=labels,
            label_names=label_names,
        )
        self._corpora = open_corpora(paths, subset, feature_dir)
        members = [corpus.as_member(name) for name, corpus in self._corpora.items()]
        self._mixture = Mixture(members, mixing, chunk_lengths, group_size, draws_starts=True)
        corpora = list(self._corpora.values())
        self._reader = FeatureSpanReader(corpora, self._mixture)

        self.dim = corpora[0].dim
        self.speakers = self._mixture.labelling.names
        self.label_names = self._mixture.labelling.other_names
        self.total_frames = self._mixture.sampler.total_frames
        self.fingerprint = self._mixture.fingerprint(self._mixture.sampler, self.dim)
        self.is_validation = subset not in (None, TRAIN.name)

    def earlier_identity(self) -> tuple[int, str]:
        """The `total_frames` and `fingerprint` by which an earlier release's states know it.

        That release grouped utterances into recordings by other rules. See `Source`.

        Example:
            >>> source = egsflow.CorpusSource("example/data")
            >>> source.earlier_identity() == (source.total_frames, source.fingerprint)
            True
        """
        mixture = self._mixture
        corpus = self._corpora.get(ALONE)
        if mixture.group_size == 1 or corpus is None:
            return self.total_frames, self.fingerprint
        originals = corpus.all_originals() or corpus.reader.utterances.ids.tolist()
        served = [originals[row] for row in mixture.roster.rows]
        _, recordings = factorize(migration.sampled_recordings(served, corpus.data_dir))
        sampler = mixture.sampler_by(recordings)
        return sampler.total_frames, mixture.fingerprint(sampler, self.dim)

    def label_counts(self, stream: str | None = None) -> NDArray[np.int64]:
        """The chunks of each label in a sweep. Where they are drawn, it is the expected number.

        Args:
            stream: "output", which is the default, or one of `labels`.

        Example:
            >>> egsflow.CorpusSource("example/data").label_counts()[:3]
            array([10, 10, 10])
        """
        return self._mixture.label_counts(stream)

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
        return self._mixture.sampler.blocks(seed, sweep, self._reader.read)

    def __repr__(self) -> str:
        return self._mixture.described("CorpusSource")
