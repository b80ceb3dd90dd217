"""The write_tables step: the shards' indexes become a Kaldi data directory."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from egsflow.audio.augment.sounds import ListedSound
from egsflow.corpus.copies import originals_by_name
from egsflow.corpus.grouping_tables import listed_voices
from egsflow.corpus.side_tables import Lines, carried_table, table_text
from egsflow.errors import EgsflowError
from egsflow.features.from_audio.voices import voices_table
from egsflow.features.from_audio.wav_tables import WavTables
from egsflow.features.index import BAD, SHORT, SILENT, UNMATCHED, Note, Skipped, Written
from egsflow.features.plan import SOUNDS, AudioPlan, FeaturePlan
from egsflow.features.shards import load_entry_rows
from egsflow.store.bundles import Row, load_rows
from egsflow.wording import as_text, counted, first_few

_BAD_FILES_SHOWN = 1000
_REASONS = {
    BAD: "bad audio",
    SHORT: "too short for a frame or a segment",
    SILENT: "silent",
    UNMATCHED: "missing from vad.scp, or of another length there",
}
_COLUMNS = {"utt2spk": "speaker", "utt2num_frames": "frames", "utt2dur": "seconds"}


def _all_rows(plan: FeaturePlan, data_dir: Path, name: str, kind: type[Row]) -> Iterator[Row]:
    return (row for shard in plan.shards for row in load_rows(data_dir / shard.index, name, kind))


def require_good_audio(plan: FeaturePlan, data_dir: Path) -> None:
    skipped = _all_rows(plan, data_dir, "skipped", Skipped)
    causes = list(dict.fromkeys(row.detail for row in skipped if row.reason == BAD))
    listed = data_dir / "log/bad_audio"
    listed.unlink(missing_ok=True)
    if causes and not plan.settings.skip_bad_audio:
        listed.parent.mkdir(exist_ok=True)
        listed.write_bytes(b"".join(cause + b"\n" for cause in causes))
        lines = [
            f"bad audio in {counted(len(causes), 'case')}, listed in {listed}; all else is done. "
            "Mend or remove the files, or give --skip-bad-audio true",
            *map(as_text, causes[:_BAD_FILES_SHOWN]),
        ]
        raise EgsflowError("\n  ".join(lines))


def remarks(plan: FeaturePlan, data_dir: Path) -> Iterator[str]:
    counts = Counter[bytes]()
    for text, count in _all_rows(plan, data_dir, "notes", Note):
        counts[text] += int(count)
    for text, total in sorted(counts.items()):
        yield f"note: {counted(total, 'recording')}: {as_text(text)}"
    skipped = sorted(_all_rows(plan, data_dir, "skipped", Skipped))
    for reason, words in _REASONS.items():
        if ids := [row.id for row in skipped if row.reason == reason]:
            yield (
                f"warning: {counted(len(ids), 'utterance')} left out as {words}: "
                f"{first_few(ids)} (all are in utts_skipped)"
            )


class Tables:
    """The text of each of the plan's tables, once all shards are computed."""

    def __init__(self, plan: FeaturePlan, data_dir: Path) -> None:
        self._plan = plan
        self._data_dir = data_dir
        self._indexes = [
            load_rows(data_dir / each.index, "written", Written) for each in plan.shards
        ]
        self._rows = [row for own in self._indexes for row in own]
        if not self._rows:
            raise EgsflowError("\n  ".join(["no utterance is left", *remarks(plan, data_dir)]))
        self._wav_tables = None
        if isinstance(plan, AudioPlan):
            self._wav_tables = WavTables(plan, data_dir, self._indexes)

    def text(self, name: str) -> bytes:
        if name == "frame_shift":
            return b"%.10g\n" % self._plan.frame_seconds
        if name == "utt2voices":
            return table_text(self._voices())
        if self._wav_tables and self._wav_tables.makes(name):
            return table_text(self._wav_tables.lines(name))
        if name in self._plan.side_tables:
            return table_text(self._carried(name))
        return table_text(self._made(name))

    def _voices(self) -> Lines:
        inherited = {}
        if "utt2voices" in self._plan.side_tables:
            voices = listed_voices(Path(self._plan.source))
            inherited = {row.id: b" ".join(voices.get(row.original, ())) for row in self._rows}
        sounds = load_rows(self._data_dir / SOUNDS, "sounds", ListedSound)
        return voices_table(self._rows, sounds, inherited)

    def _carried(self, name: str) -> Lines:
        originals = {row.id: row.original for row in self._rows}
        owners = {row.id: row.speaker for row in self._rows}
        speakers = {row.speaker: owners[row.original] for row in self._rows}
        return carried_table(Path(self._plan.source), name, originals, speakers)

    def _made(self, name: str) -> Lines:
        match name:
            case "feats.scp":
                return self._script("ark", "offset")
            case "vad.scp":
                return self._script("vad_ark", "vad_offset")
            case "spk2utt":
                lists = defaultdict(list)
                for row in self._rows:
                    lists[row.speaker].append(row.id)
                return {speaker: b" ".join(sorted(ids)) for speaker, ids in lists.items()}
            case "utt2reco":
                return self._recordings()
            case "utt2uniq":
                # The audio may have copies already, which only their names tell.
                given = [row.id for row in self._rows if row.id == row.original]
                stems = originals_by_name(given)
                originals = dict(zip(given, given if stems is None else stems, strict=True))
                return {row.id: originals[row.original] for row in self._rows}
            case "utt2augmentation":
                return {row.id: row.additions for row in self._rows if row.additions}
            case "utts_skipped":
                skipped = _all_rows(self._plan, self._data_dir, "skipped", Skipped)
                return {row.id: b" ".join([row.reason, row.detail]).strip() for row in skipped}
        return {row.id: getattr(row, _COLUMNS[name]) for row in self._rows}

    def _script(self, ark: str, offset: str) -> Lines:
        lines = {}
        for shard, rows in zip(self._plan.shards, self._indexes, strict=True):
            path = os.fsencode(os.path.realpath(self._data_dir / getattr(shard, ark)))
            lines.update({row.id: b"%b:%b" % (path, getattr(row, offset)) for row in rows})
        return lines

    def _recordings(self) -> Lines:
        lines = {}
        for shard, rows in zip(self._plan.shards, self._indexes, strict=True):
            listed = load_entry_rows(shard, self._data_dir)
            recordings = {each.id: each.origin or each.recording for each in listed}
            lines.update({row.id: recordings[row.original] for row in rows})
        return lines
