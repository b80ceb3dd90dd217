"""From a recording to the samples of its utterances, and of their copies."""

import json
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from egsflow.audio.decode import SetupError, open_sound, read_channels
from egsflow.audio.listing import Entry, described
from egsflow.errors import EgsflowError
from egsflow.features import spans
from egsflow.features.augment.kinds import copy_id, sound_kinds, speed_kinds
from egsflow.features.augment.sounds import SOUNDS, ListedSound
from egsflow.features.conf_files import several_rates
from egsflow.features.index import BAD, ONLY_CHANNEL, Written
from egsflow.features.plan import FeaturePlan
from egsflow.features.results import Results
from egsflow.features.signal.options import FeatureOptions
from egsflow.spool import Joined, Sliceable, Spool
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


class UtteranceCutter:
    """Threads may share one. What cannot be read is noted in `results`, and passed over."""

    def __init__(self, plan: FeaturePlan, options: FeatureOptions, data_dir: Path) -> None:
        self._plan, self._options, self._data_dir = plan, options, data_dir
        self._rate = options.rate

    def utterances(self, entries: list[Entry], results: Results) -> Iterator[Utterance]:
        """Of one recording, which is decoded once. One that the caller skips gets no copies."""
        try:
            channels = self._decode(entries, results)
        except SetupError:
            raise
        except EgsflowError as error:
            for entry in entries:
                results.skip(entry.id, BAD, f"{described(entry)}: {error}")
            return
        for channel in channels:
            clean = channel.samples
            parts = self._parts(channel, results)
            taken = ONLY_CHANNEL if channel.is_only else b"%d" % channel.number
            for entry, ranges in parts.items():
                row = Written(entry.id, entry.speaker, entry.id, channel=taken)
                yield self._cut(row, clean, ranges, entry)
            skipped = {row.id for row in results.skipped}
            parts = {entry: ranges for entry, ranges in parts.items() if entry.id not in skipped}
            if self._plan.copies and parts:
                name = b"%b %d" % (entries[0].recording, channel.number)
                yield from self._with_sounds(clean, name, parts, results)
                yield from self._at_speeds(clean, parts)

    def _decode(self, entries: list[Entry], results: Results) -> list[_Channel]:
        first = entries[0]
        rate = self._rate
        default = max(self._options.channel, 0)
        with open_sound(first.source, self._plan.launch_dir) as sound:
            own_rate = spans.listed_rate(first, sound.rate)
            if own_rate != rate and not self._plan.is_rate_fixed:
                raise SetupError(
                    several_rates(f"{rate} Hz and {own_rate} Hz ({as_text(first.source)})")
                )
            by_channel = defaultdict(list)
            for entry in entries:
                by_channel[spans.channel_of(entry, sound.channels, default)].append(entry)
            wanted = sorted(by_channel)
            narrowest = spans.narrowest_rate(first, sound.rate, rate)
            spools = read_channels(sound, wanted, rate, by_way_of=narrowest)
        if narrowest:
            results.notes[f"resampled to {rate} Hz by way of {narrowest} Hz"] += 1
        elif sound.rate != rate:
            results.notes[f"resampled from {sound.rate} to {rate} Hz"] += 1
        if sound.channels > 1 and not all(entry.channel or entry.side for entry in entries):
            results.notes[f"took channel {default} of {sound.channels}"] += 1
        if sound.channels > 1 and any(entry.side for entry in entries):
            results.notes["took the side that reco2file_and_channel names"] += 1
        return [
            _Channel(number, samples, by_channel[number], is_only=sound.channels == 1)
            for number, samples in zip(wanted, spools, strict=True)
        ]

    def _parts(self, channel: _Channel, results: Results) -> dict[Entry, list[range]]:
        """Pads the channel, where a declared duration calls for that."""
        length = len(channel.samples)
        parts = {}
        for entry in channel.entries:
            try:
                parts[entry] = spans.sample_ranges(entry, length, self._rate)
            except EgsflowError as error:
                results.skip(entry.id, BAD, f"{described(entry)}: {error} ({as_text(entry.id)})")
                continue
            end = parts[entry][-1].stop
            if end > length or (end < length and not entry.part):
                results.notes[spans.FITTED] = 1
                spans.pad_by_reflection(channel.samples, end)
        return parts

    def _cut(
        self, row: Written, whole: Sliceable, ranges: list[range], entry: Entry, kind: str = ""
    ) -> Utterance:
        samples = Joined(whole, ranges)
        seconds, start = (b"%.10g" % (n / self._rate) for n in (len(samples), ranges[0].start))
        return Utterance(row._replace(seconds=seconds, start=start), samples, entry, kind)

    @cached_property
    def _augmenter(self) -> "Augmenter":
        from egsflow.features.augment.draws import Augmenter  # SciPy is slow to import.

        sounds = load_rows(self._data_dir / SOUNDS, "sounds", ListedSound)
        return Augmenter(self._plan.settings, sounds, self._rate, self._plan.launch_dir)

    def _with_sounds(
        self, clean: Spool, name: bytes, parts: dict[Entry, list[range]], results: Results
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
                    results.skip(copy_id(kind, entry.id), BAD, str(error))
                continue
            results.notes |= copy.notes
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
