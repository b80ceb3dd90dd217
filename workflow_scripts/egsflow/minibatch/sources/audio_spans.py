"""The reader of an AudioSource, which turns a sampler's spans into features or waveforms."""

from dataclasses import dataclass

import numpy as np

from egsflow.audio.augment.fresh import ChunkMaker
from egsflow.audio.augment.policy import Augment
from egsflow.audio.decoding.sound import FULL_SCALE
from egsflow.audio.reading.bad_audio import BadAudio
from egsflow.audio.reading.span_reader import Faults
from egsflow.compute.array_types import Floats, Numbers
from egsflow.compute.randomness import KeyedRandom, Purpose, SeededRandom
from egsflow.errors import EgsflowError
from egsflow.features.front_end import FrontEnd
from egsflow.features.signal.conf_options import FeatureOptions
from egsflow.kaldi.egs.xvector import chunk_key
from egsflow.minibatch.block_arrays import Allocate
from egsflow.minibatch.source import FIRST_FEATURES, FIRST_LABELS, Examples
from egsflow.minibatch.sources.audio_tables import OpenAudio
from egsflow.minibatch.sources.sampler import Spans
from egsflow.wording import as_text

STAND_IN = "stand_in"
# Few enough to stay in the processor's cache, and enough that Python's share is small.
_SAMPLES_AT_ONCE = 1 << 21
_MOST_AT_ONCE = 64
_TRIES_OF_SAME_SPEAKER = 16
_MOST_TRIES = 64


@dataclass(frozen=True)
class _Chunks:
    """Some of a batch's examples, with the draws that are theirs alone."""

    rows: Numbers
    random: KeyedRandom
    shared_speeds: Numbers | None
    """Indexes into the policy's speeds, if those are in the labels: all views then share them."""

    def __getitem__(self, own: Numbers | slice) -> "_Chunks":
        speeds = None if self.shared_speeds is None else self.shared_speeds[own]
        return _Chunks(self.rows[own], self.random[own], speeds)


class AudioSpanReader:
    """A chunk's draws depend on the seed, the sweep and its place. Threads may share a reader."""

    def __init__(
        self,
        audio: OpenAudio,
        served: Numbers,
        features: FrontEnd | None,
        augment: Augment,
        views: dict[str, int],
        group_size: int,
        bad_audio: BadAudio,
    ) -> None:
        """`served` are the rows of the sampler's utterances. `views` has each stream's frames."""
        self._audio = audio
        self._served = served
        self._features = features
        self._views = views
        self._group_size = group_size
        self._bad_audio = bad_audio
        self._has_speed_labels = augment.speed_labels
        self.maker = ChunkMaker(audio.table, augment, bad_audio)
        self.framing = FeatureOptions(sample_frequency=audio.table.rate)
        if features:
            self.framing = features.analyzer.options

        self.class_speeds = [1.0]
        """The labels are runs of all speakers, one run for each of these speeds."""
        if augment.speed_labels:
            self.class_speeds = list(dict.fromkeys([1.0, *map(float, augment.speeds)]))
        runs = {speed: run for run, speed in enumerate(self.class_speeds)}
        self.run_of_speed = np.array([runs.get(float(speed), 0) for speed in augment.speeds])
        """For each of the policy's speeds, its index in `class_speeds`."""

        if bad_audio.skips:
            self._by_speaker = served[np.argsort(audio.labels[served], kind="stable")]
            self._per_speaker = np.bincount(audio.labels[served])
            self._speaker_starts = np.cumsum(self._per_speaker) - self._per_speaker

    def read(self, seed: int, sweep: int, spans: Spans, allocate: Allocate) -> Examples:
        chunks = self._chunks_of(seed, sweep, spans)
        count = len(chunks.rows)
        frames = {FIRST_FEATURES: spans.length} | self._views
        streams = {name: allocate((count, *self._shape(own))) for name, own in frames.items()}
        starts, faults = self._fill(chunks, frames, streams)
        self._bad_audio.met(faults)
        is_stand_in = np.zeros(count, np.int64)
        if faults:
            is_stand_in[list(faults)] = 1
            self._put_stand_ins(chunks, faults, frames, streams, starts)

        labels = self._audio.labels[chunks.rows].astype(np.int64)
        if chunks.shared_speeds is not None:
            labels += self.run_of_speed[chunks.shared_speeds] * len(self._audio.speakers)
        ids = self._audio.ids[chunks.rows].tolist()
        keys = [
            as_text(chunk_key(name, start, spans.length, label))
            for name, start, label in zip(ids, starts.tolist(), labels.tolist(), strict=True)
        ]
        label_streams = {FIRST_LABELS: labels}
        if self._bad_audio.skips:
            label_streams[STAND_IN] = is_stand_in
        return Examples(keys, streams, label_streams)

    def _chunks_of(self, seed: int, sweep: int, spans: Spans) -> _Chunks:
        def random_at(places: Numbers) -> KeyedRandom:
            return KeyedRandom.at(places, SeededRandom(seed, Purpose.FRESH_CHUNKS, sweep))

        shared_speeds = None
        if self._has_speed_labels:
            # A speaker's chunks in one batch must stay one class.
            group_firsts = spans.places - spans.places % self._group_size
            shared_speeds = self.maker.draw_speeds(random_at(group_firsts))
        return _Chunks(self._served[spans.utterances], random_at(spans.places), shared_speeds)

    def _shape(self, frames: int) -> tuple[int, ...]:
        if self._features:
            return frames, self._features.dim
        return (self.framing.samples_for(frames),)

    def _fill(
        self, chunks: _Chunks, frames: dict[str, int], streams: dict[str, Floats]
    ) -> tuple[Numbers, Faults]:
        """Returns where the first stream's chunks start."""
        starts = np.empty_like(chunks.rows)
        faults: Faults = {}
        for name, out in streams.items():
            length = self.framing.samples_for(frames[name])
            at_once = min(_SAMPLES_AT_ONCE // length + 1, _MOST_AT_ONCE)
            for first in range(0, len(out), at_once):
                own = slice(first, first + at_once)
                own_starts, own_faults = self._fill_some(chunks[own], name, length, out[own])
                faults |= {first + index: fault for index, fault in own_faults.items()}
                if name == FIRST_FEATURES:
                    starts[own] = own_starts
        return starts, faults

    def _fill_some(
        self, chunks: _Chunks, stream: str, length: int, out: Floats
    ) -> tuple[Numbers, Faults]:
        """Read, change the speed, add a room or a noise, and compute the features."""
        random = chunks.random.branch(stream)
        speeds = chunks.shared_speeds
        if speeds is None:
            speeds = self.maker.draw_speeds(random)
        samples, starts, faults = self.maker.make(chunks.rows, speeds, random, length)
        if self._features:
            self._features.analyzer.compute_each(samples, random, out)
            return starts, faults
        np.multiply(samples, 1 / FULL_SCALE, out=out)
        if self._audio.table.cuts:  # A decoder or a resampler may overshoot.
            np.clip(out, -1, 1, out=out)
        return starts, faults

    def _put_stand_ins(
        self,
        chunks: _Chunks,
        faults: Faults,
        frames: dict[str, int],
        streams: dict[str, Floats],
        starts: Numbers,
    ) -> None:
        """Other utterances, of the same speaker if that can be. It changes `chunks.rows` too."""
        waiting = np.array(sorted(faults))
        for attempt in range(_MOST_TRIES):
            chunks.rows[waiting] = self._draw_stand_ins(chunks[waiting], attempt)
            redone = {name: out[waiting] for name, out in streams.items()}
            starts[waiting], faults = self._fill(chunks[waiting], frames, redone)
            for name, out in streams.items():
                out[waiting] = redone[name]
            if not faults:
                return
            waiting = waiting[sorted(faults)]
        raise EgsflowError(f"{faults[min(faults)]}; none of {_MOST_TRIES} stand-ins could be read")

    def _draw_stand_ins(self, chunks: _Chunks, attempt: int) -> Numbers:
        name = f"stand-in {attempt}"
        if attempt >= _TRIES_OF_SAME_SPEAKER:
            return self._served[chunks.random.below(name, len(self._served))]
        speakers = self._audio.labels[chunks.rows]
        own = chunks.random.below(name, self._per_speaker[speakers])
        return np.asarray(self._by_speaker[self._speaker_starts[speakers] + own])
