"""Single frames with their context, randomized within a moving window of the corpus."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from egsflow.compute.randomness import Purpose, SeededRandom
from egsflow.errors import EgsflowError
from egsflow.kaldi.matrix.features import FeatureFiles
from egsflow.kaldi.matrix.frame_store import FrameStore, check_context
from egsflow.minibatch.source import Block, Examples, Indexes, equal_lengths
from egsflow.minibatch.sources.latest import Latest
from egsflow.minibatch.sources.streams import Streams, Tables, label_stream
from egsflow.wording import as_text

# A window is filled with about this many runs of neighbouring utterances, so that reads are long.
_RUNS_PER_WINDOW = 256


@dataclass
class _Window:
    ids: list[str]
    stores: dict[str, FrameStore]
    labels: dict[str, NDArray[np.int32]]
    order: Indexes


class FrameSource:
    """Each example is one labelled frame, as (left_context + 1 + right_context, dim) features.

    `features` and `labels` are an rspecifier each, or several by name. At most `window_frames`
    frames, or one longer utterance, are in memory at a time, in their stored form.
    """

    def __init__(
        self,
        features: Tables,
        labels: Tables | None = None,
        *,
        left_context: int = 0,
        right_context: int = 0,
        window_frames: int = 2_000_000,
    ) -> None:
        check_context(left_context, right_context)
        if window_frames < 1:
            raise EgsflowError("window_frames must be 1 or more")
        self._contexts, self._window_frames = (left_context, right_context), int(window_frames)
        self._streams = streams = Streams(features, labels)
        self._counts = {
            name: streams.count_labels(each, True) for name, each in streams.labels.items()
        }
        self._runs = _pack(streams.lengths, self._window_frames // _RUNS_PER_WINDOW)
        self._files, self._latest = FeatureFiles(), Latest()
        self.dim = next(iter(self._streams.features.values())).dim
        self.total_frames = streams.total_frames
        self.fingerprint = streams.fingerprint("frames", self._window_frames)

    def label_counts(self, stream: str | None = None) -> NDArray[np.int64]:
        return label_stream(self._counts, stream).copy()

    def blocks(self, seed: int, sweep: int) -> list[Block]:
        order = SeededRandom(seed, Purpose.SWEEP, sweep).permutation(len(self._runs))
        runs = [self._runs[index] for index in order.tolist()]
        run_frames = np.array([self._streams.lengths[run].sum() for run in runs])
        groups = _pack(run_frames, self._window_frames)
        windows = [np.sort(np.concatenate([runs[index] for index in group])) for group in groups]
        starts = np.cumsum([0, *(run_frames[group].sum() for group in groups)])
        return [
            Block(
                equal_lengths(1, self.total_frames),
                partial(self._read, seed, sweep, windows, starts),
            )
        ]

    def _read(
        self, seed: int, sweep: int, windows: list[Indexes], starts: Indexes, indexes: Indexes
    ) -> Examples:
        numbers = np.searchsorted(starts, indexes, side="right") - 1
        parts = []
        for number in np.unique(numbers).tolist():
            load = partial(
                self._load, windows[number], SeededRandom(seed, Purpose.SWEEP, sweep, number)
            )
            own = indexes[numbers == number] - starts[number]
            parts.append(self._cut(self._latest.get((seed, sweep, number), load), own))
        if len(parts) == 1:
            return parts[0]
        return Examples(
            [key for part in parts for key in part.keys],
            {
                name: np.concatenate([part.features[name] for part in parts])
                for name in parts[0].features
            },
            {
                name: np.concatenate([part.labels[name] for part in parts])
                for name in parts[0].labels
            },
        )

    def _load(self, rows: Indexes, random: SeededRandom) -> _Window:
        streams, files = self._streams, self._files
        utterances = [(streams.ids[row], int(streams.lengths[row])) for row in rows.tolist()]
        stores = {name: FrameStore() for name in streams.features}
        for name, stream in streams.features.items():
            for utterance, frames in utterances:
                stores[name].add(stream.read(utterance, files, frames))
        labels = {
            name: np.concatenate(
                [np.broadcast_to(each.read(key, files, size), size) for key, size in utterances]
            )
            for name, each in streams.labels.items()
        }
        order = random.permutation(int(streams.lengths[rows].sum()))
        return _Window([as_text(utterance) for utterance, _ in utterances], stores, labels, order)

    def _cut(self, window: _Window, indexes: Indexes) -> Examples:
        frames = window.order[indexes]
        utterances, times = next(iter(window.stores.values())).locate(frames)
        return Examples(
            [
                f"{window.ids[each]}-{time}"
                for each, time in zip(utterances.tolist(), times.tolist(), strict=True)
            ],
            {
                name: store.cut(utterances, times, *self._contexts)
                for name, store in window.stores.items()
            },
            {name: labels[frames].astype(np.int64) for name, labels in window.labels.items()},
        )


def _pack(sizes: NDArray[np.int64], limit: int) -> list[Indexes]:
    """Consecutive indexes in groups of at most that total size, or of one."""
    cuts, load = [], 0
    for index, size in enumerate(sizes.tolist()):
        if load and load + size > limit:
            cuts.append(index)
            load = 0
        load += size
    return np.split(np.arange(len(sizes)), cuts)
