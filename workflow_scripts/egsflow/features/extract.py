"""One recording through every step, in memory."""

from egsflow.audio.decode import SetupError, open_sound, read_channels
from egsflow.audio.listing import TO_THE_END, Entry
from egsflow.errors import EgsflowError
from egsflow.features.conf_files import several_rates
from egsflow.features.index import BAD, SHORT, SILENT, UNMATCHED, Written
from egsflow.features.plan import FeaturePlan
from egsflow.features.results import Results
from egsflow.features.signal.front_end import FrontEnd
from egsflow.features.signal.options import FeatureOptions
from egsflow.features.signal.vad import voiced_frames
from egsflow.features.stored import StoredFeatures
from egsflow.kaldi.io.table_reader import naming_utterance
from egsflow.spool import Joined, Spool
from egsflow.wording import as_text

# Both are the defaults of Kaldi's extract-segments.
_MOST_OVERSHOOT, _SHORTEST_SEGMENT = 0.5, 0.1


def _ranges(part: bytes, num_samples: int, rate: float) -> list[range]:
    times, duration, ranges = list(map(float, part.split())), num_samples / rate, []
    for start, end in zip(times[::2], times[1::2], strict=True):
        if start > duration or end > duration + _MOST_OVERSHOOT:
            raise EgsflowError(f"a segment of {start:g} to {end:g} s is past its {duration:g} s")
        last = num_samples if end == TO_THE_END else min(int(end * rate + 0.5), num_samples)
        ranges.append(range(int(start * rate + 0.5), last))
    return ranges or [range(num_samples)]


class AudioExtractor:
    """Threads may share one."""

    def __init__(self, plan: FeaturePlan, options: FeatureOptions) -> None:
        self._plan, self._options = plan, options
        self._front_end = FrontEnd(options, plan.settings.seed)

    def extract(self, entries: list[Entry]) -> Results:
        """The utterances of one recording, which is decoded once."""
        results, source = Results(self._plan.settings), as_text(entries[0].source)
        try:
            channels = self._decode(entries, results)
        except SetupError:
            raise
        except EgsflowError as error:
            for entry in entries:
                results.skip(entry.id, BAD, f"{source}: {error}")
            return results
        for entry in entries:
            try:
                self._extract_one(entry, channels[self._channel(entry)], results)
            except EgsflowError as error:
                results.skip(entry.id, BAD, f"{source}: {error} ({as_text(entry.id)})")
        return results

    def _channel(self, entry: Entry) -> int:
        return int(entry.channel or max(self._options.channel, 0))

    def _decode(self, entries: list[Entry], results: Results) -> dict[int, Spool]:
        rate, wanted = self._options.rate, sorted(set(map(self._channel, entries)))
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

    def _extract_one(self, entry: Entry, recording: Spool, results: Results) -> None:
        options, ranges = self._options, _ranges(entry.part, len(recording), self._options.rate)
        samples = Joined(recording, ranges)
        seconds = len(samples) / options.rate
        shortest = max(options.min_duration, _SHORTEST_SEGMENT * bool(entry.part))
        if seconds < shortest or not self._front_end.num_frames(len(samples)):
            return results.skip(entry.id, SHORT, f"{seconds:g} s")
        features, levels = self._front_end.compute(samples, entry.id)
        is_voiced = voiced_frames(levels, self._plan.vad)
        if self._plan.settings.remove_silence and not is_voiced.any():
            return results.skip(entry.id, SILENT)
        times = (b"%.10g" % each for each in (seconds, ranges[0].start / options.rate))
        return results.add(Written(entry.id, entry.speaker, entry.id, *times), features, is_voiced)


def prepare(plan: FeaturePlan, stored: StoredFeatures, entries: list[Entry]) -> Results:
    """The same for existing features. What Kaldi leaves out with a warning is left out."""
    results = Results(plan.settings)
    for entry in entries:
        features = stored.matrix(entry)
        is_voiced = stored.voiced_frames(entry) if entry.part else None
        if not len(features):
            results.skip(entry.id, SHORT)
        elif is_voiced is None or len(is_voiced) != len(features):
            found = "no" if is_voiced is None else len(is_voiced)
            results.skip(entry.id, UNMATCHED, f"{found} VAD decisions for {len(features)} frames")
        elif not is_voiced.any():
            results.skip(entry.id, SILENT)
        else:
            with naming_utterance(entry.id, as_text(entry.source)):
                if features.dim != plan.dim:
                    raise EgsflowError(f"it has {features.dim} columns, and others {plan.dim}")
                results.add(Written(entry.id, entry.speaker, entry.id), features, is_voiced)
    return results
