"""From a recording to the samples of its utterances, and of their copies."""

import json
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from egsflow.audio.channels import DifferentSpeechError, speech_channel
from egsflow.audio.decode import SetupError, open_sound, read_channels
from egsflow.audio.listing import Entry, described
from egsflow.audio.sources import is_wav
from egsflow.compute.spool import Joined, Sliceable, Spool
from egsflow.errors import EgsflowError
from egsflow.features import spans
from egsflow.features.augment.kinds import copy_id, sound_kinds, speed_kinds
from egsflow.features.augment.sounds import SOUNDS, ListedSound
from egsflow.features.conf_files import several_rates
from egsflow.features.index import (
    BAD,
    NO_FILE,
    ONLY_CHANNEL,
    OTHER_FILE,
    PLAIN_WAV,
    Remarks,
    Written,
)
from egsflow.features.plan import FeaturePlan
from egsflow.features.signal.options import FeatureOptions
from egsflow.store.bundles import load_rows
from egsflow.wording import as_text

if TYPE_CHECKING:
    from egsflow.features.augment.draws import Augmenter


class Utterance(NamedTuple):
    row: Written
    samples: Sliceable
    entry: Entry
    kind: str = ""
    """Of copy."""


class _Channel(NamedTuple):
    number: int
    samples: Spool
    entries: list[Entry]
    is_only: bool
    holder: bytes


class UtteranceCutter:
    """Threads may share one. What cannot be read is noted in `remarks`, and passed over."""

    def __init__(self, plan: FeaturePlan, options: FeatureOptions, data_dir: Path) -> None:
        self._plan, self._options, self._data_dir = plan, options, data_dir
        self._rate = options.rate

    def utterances(self, entries: list[Entry], remarks: Remarks) -> Iterator[Utterance]:
        """Of one recording, which is decoded once. One that the caller skips gets no copies."""
        try:
            channels = self._decode(entries, remarks)
        except SetupError:
            raise
        except EgsflowError as error:
            for entry in entries:
                remarks.skip(entry.id, BAD, f"{described(entry)}: {error}")
            return
        for channel in channels:
            clean = channel.samples
            length = len(clean)
            parts = self._parts(channel, remarks)
            taken = ONLY_CHANNEL if channel.is_only else b"%d" % channel.number
            for entry, ranges in parts.items():
                is_in_file = spans.is_plain_cut(entry, ranges, length)
                holder = channel.holder if is_in_file else NO_FILE
                row = Written(entry.id, entry.speaker, entry.id, channel=taken, holder=holder)
                yield self._cut(row, clean, ranges, entry)
            skipped = {row.id for row in remarks.skipped}
            parts = {entry: ranges for entry, ranges in parts.items() if entry.id not in skipped}
            if self._plan.copies and parts:
                name = b"%b %d" % (entries[0].recording, channel.number)
                yield from self._with_sounds(clean, name, parts, remarks)
                yield from self._at_speeds(clean, parts)

    def _decode(self, entries: list[Entry], remarks: Remarks) -> list[_Channel]:
        first = entries[0]
        rate = self._rate
        default = self._options.channel
        with open_sound(first.source, self._plan.launch_dir) as sound:
            own_rate = spans.listed_rate(first, sound.rate)
            if own_rate != rate and not self._plan.is_rate_fixed:
                raise SetupError(
                    several_rates(f"{rate} Hz and {own_rate} Hz ({as_text(first.source)})")
                )
            named = [spans.channel_of(entry, sound.channels, default) for entry in entries]
            wanted = {number for number in named if number is not None}
            if None in named:
                wanted.update(range(sound.channels))
            numbers = sorted(wanted)
            narrowest = spans.narrowest_rate(first, sound.rate, rate)
            decoded = read_channels(sound, numbers, rate, by_way_of=narrowest)
        spools = dict(zip(numbers, decoded, strict=True))
        chosen = self._choose_channel(decoded[: sound.channels], remarks) if None in named else 0
        by_channel = defaultdict(list)
        for entry, number in zip(entries, named, strict=True):
            by_channel[chosen if number is None else number].append(entry)

        if narrowest:
            remarks.notes[f"resampled to {rate} Hz by way of {narrowest} Hz"] += 1
        elif sound.rate != rate:
            remarks.notes[f"resampled from {sound.rate} to {rate} Hz"] += 1
        is_listed = all(entry.channel or entry.side for entry in entries)
        if sound.channels > 1 and default >= 0 and not is_listed:
            remarks.notes[f"used channel {default} of {sound.channels}, as --channel says"] += 1
        if sound.channels > 1 and any(entry.side for entry in entries):
            remarks.notes["took the side that reco2file_and_channel names"] += 1
        holder = NO_FILE if narrowest else self._holder(first, decoded[0])
        return [
            _Channel(number, spools[number], own, sound.channels == 1, holder)
            for number, own in sorted(by_channel.items())
        ]

    def _choose_channel(self, channels: list[Spool], remarks: Remarks) -> int:
        try:
            chosen = speech_channel(channels, self._rate)
        except DifferentSpeechError:
            remarks.notes["left out, since the channels hold different speech"] += 1
            raise
        remarks.notes[f"used channel {chosen} of {len(channels)}, the first with the speech"] += 1
        return chosen

    def _holder(self, entry: Entry, samples: Spool) -> bytes:
        # Any other depth, and any resampling, leaves floats.
        is_plain = samples[:0].dtype == np.int16 and is_wav(entry.source, self._plan.launch_dir)
        return PLAIN_WAV if is_plain else OTHER_FILE

    def _parts(self, channel: _Channel, remarks: Remarks) -> dict[Entry, list[range]]:
        """Pads the channel, where a declared duration calls for that."""
        length = len(channel.samples)
        parts = {}
        for entry in channel.entries:
            try:
                parts[entry] = spans.sample_ranges(entry, length, self._rate)
            except EgsflowError as error:
                remarks.skip(entry.id, BAD, f"{described(entry)}: {error} ({as_text(entry.id)})")
                continue
            end = parts[entry][-1].stop
            if end > length or (end < length and not entry.part):
                remarks.notes[spans.FITTED] = 1
                spans.pad_by_reflection(channel.samples, end)
        return parts

    def _cut(
        self, row: Written, whole: Sliceable, ranges: list[range], entry: Entry, kind: str = ""
    ) -> Utterance:
        samples = Joined(whole, ranges)
        seconds, start = (b"%.10g" % (n / self._rate) for n in (len(samples), ranges[0].start))
        row = row._replace(seconds=seconds, start=start, holder=NO_FILE if kind else row.holder)
        return Utterance(row, samples, entry, kind)

    @cached_property
    def _augmenter(self) -> "Augmenter":
        from egsflow.features.augment.draws import Augmenter  # SciPy is slow to import.

        sounds = load_rows(self._data_dir / SOUNDS, "sounds", ListedSound)
        return Augmenter(self._plan.settings, sounds, self._rate, self._plan.launch_dir)

    def _with_sounds(
        self, clean: Spool, name: bytes, parts: dict[Entry, list[range]], remarks: Remarks
    ) -> Iterator[Utterance]:
        from egsflow.features.augment.mixing import Mixer

        mixer = None
        for kind in sound_kinds(self._plan.settings):
            if not (wanted := [entry for entry in parts if kind.encode() in entry.copies]):
                continue
            try:
                samples, copy = self._augmenter.make(kind, mixer := mixer or Mixer(clean), name)
            except SetupError:
                raise
            except EgsflowError as error:
                for entry in wanted:
                    remarks.skip(copy_id(kind, entry.id), BAD, str(error))
                continue
            remarks.notes |= copy.notes
            for entry in wanted:
                start, end = parts[entry][0].start / self._rate, parts[entry][-1].stop / self._rate
                heard = [
                    s for s in copy.sounds if s.get("start", 0) < end and start < s.get("end", end)
                ]
                additions = json.dumps({"kind": kind, "sounds": heard}).encode()
                row = Written(copy_id(kind, entry.id), entry.speaker, entry.id, additions=additions)
                yield self._cut(row, samples, parts[entry], entry, kind)

    def _at_speeds(self, clean: Spool, parts: dict[Entry, list[range]]) -> Iterator[Utterance]:
        from egsflow.features.augment.draws import at_speed

        for kind, speed in speed_kinds(self._plan.settings).items():
            samples = at_speed(clean, speed, self._rate)
            additions = json.dumps({"kind": "speed", "speed": speed}).encode()
            for entry, ranges in parts.items():
                ids = copy_id(kind, entry.id), copy_id(kind, entry.speaker), entry.id
                scale = len(samples) / len(clean)
                scaled = [range(round(r.start * scale), round(r.stop * scale)) for r in ranges]
                yield self._cut(Written(*ids, additions=additions), samples, scaled, entry, kind)
