"""From a recording to the samples of its utterances, and of their copies."""

import json
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from egsflow.audio.decode import SetupError, open_sound, read_channels
from egsflow.audio.listing import TO_THE_END, Entry
from egsflow.errors import EgsflowError
from egsflow.features.augment.kinds import copy_id, sound_kinds, speed_kinds
from egsflow.features.augment.sounds import SOUNDS, ListedSound
from egsflow.features.conf_files import several_rates
from egsflow.features.index import BAD, Written
from egsflow.features.plan import FeaturePlan
from egsflow.features.results import Results
from egsflow.features.signal.options import FeatureOptions
from egsflow.spool import Joined, Sliceable, Spool
from egsflow.store.bundles import load_rows
from egsflow.wording import as_text

if TYPE_CHECKING:
    from egsflow.features.augment.draws import Augmenter

# The default of Kaldi's extract-segments.
_MOST_OVERSHOOT = 0.5


class Utterance(NamedTuple):
    row: Written
    samples: Sliceable
    entry: Entry
    kind: str = ""
    """Of copy."""


def _ranges(part: bytes, num_samples: int, rate: float) -> list[range]:
    times, duration, ranges = list(map(float, part.split())), num_samples / rate, []
    for start, end in zip(times[::2], times[1::2], strict=True):
        if start > duration or end > duration + _MOST_OVERSHOOT:
            raise EgsflowError(f"a segment of {start:g} to {end:g} s is past its {duration:g} s")
        last = num_samples if end == TO_THE_END else min(int(end * rate + 0.5), num_samples)
        ranges.append(range(int(start * rate + 0.5), last))
    return ranges or [range(num_samples)]


class UtteranceCutter:
    """Threads may share one. What cannot be read is noted in `results`, and passed over."""

    def __init__(self, plan: FeaturePlan, options: FeatureOptions, data_dir: Path) -> None:
        self._plan, self._options, self._data_dir = plan, options, data_dir
        self._rate = options.rate

    def utterances(self, entries: list[Entry], results: Results) -> Iterator[Utterance]:
        """Of one recording, which is decoded once. One that the caller skips gets no copies."""
        source = as_text(entries[0].source)
        try:
            channels = self._decode(entries, results)
        except SetupError:
            raise
        except EgsflowError as error:
            for entry in entries:
                results.skip(entry.id, BAD, f"{source}: {error}")
            return
        for channel, clean in channels.items():
            parts = {}
            for entry in (each for each in entries if self._channel(each) == channel):
                try:
                    parts[entry] = _ranges(entry.part, len(clean), self._rate)
                except EgsflowError as error:
                    results.skip(entry.id, BAD, f"{source}: {error} ({as_text(entry.id)})")
                else:
                    row = Written(entry.id, entry.speaker, entry.id)
                    yield self._cut(row, clean, parts[entry], entry)
            skipped = {row.id for row in results.skipped}
            if self._plan.copies and (parts := {e: parts[e] for e in parts if e.id not in skipped}):
                yield from self._with_sounds(
                    clean, b"%b %d" % (entries[0].recording, channel), parts, results
                )
                yield from self._at_speeds(clean, parts)

    def _channel(self, entry: Entry) -> int:
        return int(entry.channel or max(self._options.channel, 0))

    def _decode(self, entries: list[Entry], results: Results) -> dict[int, Spool]:
        rate, wanted = self._rate, sorted(set(map(self._channel, entries)))
        with open_sound(entries[0].source, self._plan.launch_dir) as sound:
            if sound.rate != rate and not self._plan.is_rate_fixed:
                raise SetupError(
                    several_rates(f"{rate} Hz and {sound.rate} Hz ({as_text(entries[0].source)})")
                )
            channels = read_channels(sound, wanted, rate)
        if sound.rate != rate:
            results.notes[f"resampled from {sound.rate} to {rate} Hz"] += 1
        if sound.channels > 1 and not all(entry.channel for entry in entries):
            results.notes[f"took channel {max(self._options.channel, 0)} of {sound.channels}"] += 1
        return dict(zip(wanted, channels, strict=True))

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
