"""Fresh, augmented chunks of every utterance, straight from the audio."""

import logging
import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from types import UnionType

import numpy as np
from numpy.typing import NDArray

from egsflow.audio.augment.policy import Augment
from egsflow.audio.decoding.containers import RATES
from egsflow.audio.reading.bad_audio import BadAudio
from egsflow.compute.array_types import Numbers
from egsflow.errors import EgsflowError, describe
from egsflow.features.front_end import FrontEnd
from egsflow.minibatch.arguments import whole
from egsflow.minibatch.source import FIRST_LABELS, Block
from egsflow.minibatch.sources.audio_spans import AudioSpanReader
from egsflow.minibatch.sources.audio_tables import OpenAudio, advise_packing, open_audio
from egsflow.minibatch.sources.sampler import ChunkSampler, length_range
from egsflow.minibatch.sources.streams import label_stream
from egsflow.store.digests import digest_of
from egsflow.store.zips import joined
from egsflow.wording import as_text, counted, duration_text

logger = logging.getLogger("egsflow")
_LARGEST_GROUP = 1_000_000


class AudioSource:
    """Chunks of audio, as features or waveforms, augmented afresh. Give it to `Minibatches`.

    A sweep is one chunk of every utterance, in a new order. An utterance that is shorter than the
    chunk is repeated to fill it. Labels are speakers, and keys are `utterance-start-length-label`,
    with the start in samples and the length in frames. A chunk's draws depend only on the seed and
    its place in the sweep, so they are the same for any threads and workers, and after a resume.

    Args:
        audio: Whatever `make-feats` takes: a folder of speakers' folders, a Kaldi directory, or
            a manifest of Lhotse or WeSpeaker. A directory from `egsflow pack-audio` is fastest.
        frames: The length of a chunk, or (shortest, longest). Each step draws one length from
            that range, the same on all ranks.
        features: A `FrontEnd`. With None, a batch is waveforms of shape (examples, samples) in
            [-1, 1]: the samples of so many frames of 25 ms, 10 ms apart.
        augment: An `Augment`.
        views: The frames of further chunks of each utterance, which are drawn and augmented
            separately. They become the streams "view1", "view2" and so on.
        chunks_per_speaker: Above 1, each rank's batch is distinct speakers with that many chunks
            each, side by side, from different recordings. It must divide the batch size.
        skip_bad_audio: Put another utterance, if possible the same speaker's, in the place of one
            that cannot be read, instead of raising an error. The stream "stand_in" marks those.
        sample_rate: The rate of waveforms; by default, the audio's own. Other audio is resampled.
        channel: The one to take of a file with several, where the listing names none. By default
            it is the first with the speech, and channels with different speech are refused.
        speaker_level: For a folder: 1 if the top folders are the speakers, 2 for those below.

    Attributes:
        dim: The number of features in a frame; None for waveforms.
        sample_rate: That of the chunks, at which a key's start is counted.
        speakers: Their names, by label. With `speed_labels`, those of each other speed follow the
            real ones, as `sp0.9-S`.
        num_skipped: The chunks and sounds that this process has replaced, read-ahead included.
        total_frames: Those of a sweep, in which every chunk counts as the middle of `frames`.
        fingerprint: Names the utterances and the settings in a saved state.

    Example:
        >>> fbank = egsflow.FrontEnd("fbank", num_mel_bins=80, subtract_mean=True)
        >>> augment = egsflow.Augment(speeds=(0.9, 1.0, 1.1))
        >>> source = egsflow.AudioSource("example/audio", 200, features=fbank, augment=augment)
        >>> next(iter(egsflow.Minibatches(source, 4))).features.shape
        (4, 200, 80)
    """

    def __init__(
        self,
        audio: str | os.PathLike[str],
        frames: int | tuple[int, int] = 200,
        *,
        features: FrontEnd | None = None,
        augment: Augment | None = None,
        views: Sequence[int] = (),
        chunks_per_speaker: int = 1,
        skip_bad_audio: bool = False,
        sample_rate: int | None = None,
        channel: int | None = None,
        speaker_level: int | None = None,
    ) -> None:
        path = _existing_path(audio)
        _require_type("features", features, FrontEnd | None, "a FrontEnd or None")
        _require_type("augment", augment, Augment | None, "an Augment or None")
        _require_type("skip_bad_audio", skip_bad_audio, bool, "True or False")
        augment = augment or Augment()
        chunk_lengths = length_range(frames)
        view_frames = _view_frames(views)
        group_size = whole("chunks_per_speaker", chunks_per_speaker, 1)
        if group_size > _LARGEST_GROUP:
            raise EgsflowError(f"chunks_per_speaker may be {_LARGEST_GROUP:,} at most")
        if speaker_level is not None:
            speaker_level = whole("speaker_level", speaker_level, 1)
        rate = _rate(sample_rate, features)
        channel = _channel(channel, features)

        try:
            if features:
                _refuse_warps(path)
            opened = open_audio(path, rate, channel, speaker_level, group_size > 1)
        except OSError as error:
            raise EgsflowError(describe(error)) from None
        self._bad_audio = BadAudio(skip_bad_audio)
        self._bad_audio.met_at_the_start(opened.table.faults)
        served = _long_enough(opened, features)
        self._reader = AudioSpanReader(
            opened, served, features, augment, view_frames, group_size, self._bad_audio
        )
        # The reader draws the starts, which depend on the speed. So the sampler, and with it a
        # saved state, knows no lengths, and a file that is lost or mended costs no checkpoint.
        no_lengths = np.zeros(len(served), np.int32)
        recordings = None if opened.recordings is None else opened.recordings[served]
        self._sampler = ChunkSampler(
            no_lengths, opened.labels[served], recordings, chunk_lengths, group_size
        )

        self.dim = features.dim if features else None
        self.sample_rate = opened.table.rate
        self._num_real_speakers = len(opened.speakers)
        self.speakers = _class_names(opened.speakers, self._reader.class_speeds)
        self.total_frames = self._sampler.total_frames
        drawn_from = self._sampler.fingerprint(joined(b" ", opened.ids[served]), dim=0)
        self.fingerprint = digest_of(drawn_from, augment.identity, view_frames)[:16]
        self._summary = (
            f"{counted(len(served), 'utterance')}, {counted(len(opened.speakers), 'speaker')}, "
            f"{duration_text(opened.table.lengths[served].sum() / self.sample_rate)}"
        )

        length = self._reader.framing.samples_for(chunk_lengths[-1])
        advise_packing(opened.table, length, str(path))
        if self._reader.maker.sounds:
            advise_packing(self._reader.maker.sounds.table, length, "the sounds")

    @property
    def num_skipped(self) -> int:
        return self._bad_audio.count

    def label_counts(self, stream: str | None = None) -> NDArray[np.int64]:
        """The chunks of each class in a sweep. Speeds are drawn, so theirs are the expected ones.

        Args:
            stream: The name of a label stream. The only one with counts is "output".

        Example:
            >>> source = egsflow.AudioSource("example/audio")
            >>> len(source.label_counts()) == len(source.speakers)
            True
        """
        of_speakers = self._sampler.label_counts(self._num_real_speakers)
        runs = self._reader.run_of_speed
        shares = np.bincount(runs, minlength=len(self._reader.class_speeds)) / len(runs)
        # Rounding the running sums keeps each speaker's total.
        summed = np.round(np.outer(np.cumsum(shares), of_speakers)).astype(np.int64)
        counts = np.diff(summed, axis=0, prepend=0).ravel()
        return label_stream({FIRST_LABELS: counts}, stream)

    def blocks(self, seed: int, sweep: int) -> list[Block]:
        """A sweep, as one block. `Minibatches` calls this, and so does a wrapper; see `Block`.

        Args:
            seed: Decides the order, the chunks and their augmentation, with `sweep`.
            sweep: The number of the sweep, from 0.

        Example:
            >>> [block] = egsflow.AudioSource("example/audio", 100).blocks(seed=0, sweep=0)
            >>> block.read(np.arange(4)).features["input"].shape
            (4, 16240)
        """
        return self._sampler.blocks(seed, sweep, partial(self._reader.read, seed, sweep))

    def __repr__(self) -> str:
        return f"AudioSource({self._summary})"


def _require_type(name: str, value: object, wanted: type | UnionType, in_words: str) -> None:
    if not isinstance(value, wanted):
        raise EgsflowError(f"{name} must be {in_words}, not {value!r}")


def _existing_path(audio: str | os.PathLike[str]) -> Path:
    _require_type("audio", audio, str | os.PathLike, "a path")
    path = os.fsdecode(audio)
    # An unset variable gives an empty path, which pathlib would take for the current directory.
    if not path or "\0" in path:
        raise EgsflowError(f"audio must be a path, not {path!r}")
    path = os.path.realpath(os.path.expanduser(path))
    try:
        os.stat(path)
    except FileNotFoundError:
        raise EgsflowError(f"{path} does not exist") from None
    except OSError as error:
        raise EgsflowError(describe(error)) from None
    return Path(path)


def _view_frames(views: Sequence[int]) -> dict[str, int]:
    _require_type("views", views, Sequence, "lengths in frames, such as (300, 200)")
    lengths = [length_range(whole("each of views", frames, 1))[0] for frames in views]
    return {f"view{number}": frames for number, frames in enumerate(lengths, 1)}


def _rate(sample_rate: int | None, features: FrontEnd | None) -> int | None:
    if sample_rate is None:
        return features.sample_rate if features else None
    rate = whole("sample_rate", sample_rate, RATES[0])
    if rate not in RATES:
        raise EgsflowError(f"sample_rate may be {RATES[-1]:,} at most, not {rate:,}")
    if features and features.sample_rate != rate:
        raise EgsflowError(
            f"sample_rate is {rate}, but the front end's sample_frequency is {features.sample_rate}"
        )
    return rate


def _channel(channel: int | None, features: FrontEnd | None) -> int:
    """A conf file may name it, as for make-feats. -1 means that nothing does."""
    if channel is not None:
        return whole("channel", channel, 0)
    return features.analyzer.options.channel if features else -1


def _refuse_warps(path: Path) -> None:
    folder = path.parent if path.name == "wav.scp" else path
    for table in (folder / "spk2warp", folder / "utt2warp"):
        if table.exists():
            raise EgsflowError(
                f"{table} gives VTLN factors, which an AudioSource cannot apply; "
                "remove it, or use make-feats and CorpusSource"
            )


def _long_enough(opened: OpenAudio, features: FrontEnd | None) -> Numbers:
    """The rows that the front end's min_duration leaves. Bad audio keeps its place."""
    table = opened.table
    if not table.lengths.any():
        raise EgsflowError(f"none of the audio can be read, such as {table.faults[0]}")
    seconds = features.analyzer.options.min_duration if features else 0
    rows = np.flatnonzero((table.lengths >= seconds * table.rate) | (table.lengths == 0))
    if not table.lengths[rows].any():
        raise EgsflowError(f"every utterance is shorter than min_duration, {seconds:g} s")
    if len(rows) < len(table.lengths):
        short = counted(len(table.lengths) - len(rows), "utterance")
        logger.warning(f"{short} left out, as shorter than min_duration")
    return rows


def _class_names(speakers: list[bytes], speeds: list[float]) -> list[str]:
    real = [as_text(speaker) for speaker in speakers]
    changed = [f"sp{speed}-{name}" for speed in speeds[1:] for name in real]
    # One voice would be two classes, and the loss would push them apart.
    if taken := set(real).intersection(changed):
        raise EgsflowError(
            f"the audio has the speaker {min(taken)} already, whom speed_labels would add again; "
            "give the audio without its copies at other speeds, or leave out speeds"
        )
    return real + changed
