"""One recording through every step, in memory."""

from pathlib import Path

from egsflow.audio.listing import Entry
from egsflow.errors import EgsflowError
from egsflow.features.index import BAD, SHORT, SILENT, UNMATCHED, Written
from egsflow.features.plan import FeaturePlan
from egsflow.features.results import Results
from egsflow.features.settings import SOUND_SETTINGS
from egsflow.features.signal.front_end import FrontEnd
from egsflow.features.signal.options import FeatureOptions
from egsflow.features.signal.vad import Mask, voiced_frames
from egsflow.features.stored import StoredFeatures
from egsflow.features.utterances import Utterance, UtteranceCutter
from egsflow.kaldi.io.table_reader import naming_utterance
from egsflow.wording import as_text

# The default of Kaldi's extract-segments.
_SHORTEST_SEGMENT = 0.1


class AudioExtractor:
    """Threads may share one."""

    def __init__(self, plan: FeaturePlan, options: FeatureOptions, data_dir: Path) -> None:
        self._plan, self._options = plan, options
        self._cutter = UtteranceCutter(plan, options, data_dir)
        self._front_end = FrontEnd(options, plan.settings.seed)

    def extract(self, entries: list[Entry]) -> Results:
        results, decisions = Results(self._plan.settings), dict[bytes, Mask]()
        for utterance in self._cutter.utterances(entries, results):
            try:
                self._extract_one(utterance, decisions, results)
            except EgsflowError as error:
                source, name = as_text(utterance.entry.source), utterance.row.id
                results.skip(name, BAD, f"{source}: {error} ({as_text(name)})")
        return results

    def _extract_one(
        self, utterance: Utterance, decisions: dict[bytes, Mask], results: Results
    ) -> None:
        row, samples, entry, kind = utterance
        seconds = len(samples) / self._options.rate
        shortest = max(self._options.min_duration, _SHORTEST_SEGMENT * bool(entry.part))
        if seconds < shortest or not self._front_end.num_frames(len(samples)):
            return results.skip(row.id, SHORT, f"{seconds:g} s")
        warp = float(entry.warp or self._options.vtln_warp)
        features, levels = self._front_end.compute(samples, row.id, warp)
        if kind in SOUND_SETTINGS:
            is_voiced = decisions[row.original]
        else:
            is_voiced = decisions[row.id] = voiced_frames(levels, self._plan.vad)
        if self._plan.settings.remove_silence and not is_voiced.any():
            return results.skip(row.id, SILENT)
        return results.add(row, features, is_voiced)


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
