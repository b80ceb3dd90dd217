"""The tables that say who speaks each utterance and where it is from, whatever the shards hold."""

from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from egsflow.audio.augment.sounds import ListedSound
from egsflow.corpus.copies import originals_by_name
from egsflow.corpus.grouping_tables import listed_voices
from egsflow.corpus.side_tables import Lines, carried_table
from egsflow.errors import EgsflowError
from egsflow.features.from_audio.voices import voices_table
from egsflow.features.index import Written
from egsflow.features.outcomes import remarks, skipped_rows
from egsflow.features.shards import Shard, load_entry_rows
from egsflow.store.bundles import load_rows

_COLUMNS = {"utt2spk": "speaker", "utt2num_frames": "frames", "utt2dur": "seconds"}


class UtteranceTables:
    """Once all shards are written. `carried` names the tables that are taken from `source`."""

    def __init__(
        self, shards: list[Shard], data_dir: Path, source: Path, carried: Collection[str]
    ) -> None:
        self._shards = shards
        self._data_dir = data_dir
        self._source = source
        self._carried_names = carried
        self.indexes = [load_rows(data_dir / each.index, "written", Written) for each in shards]
        """The rows of each shard."""
        self._rows = [row for own in self.indexes for row in own]
        if not self._rows:
            raise EgsflowError("\n  ".join(["no utterance is left", *remarks(shards, data_dir)]))

    def lines(self, name: str) -> Lines:
        if name == "utt2voices":
            return self.voices([])
        if name in self._carried_names:
            return self._carried(name)
        return self._made(name)

    def voices(self, sounds: list[ListedSound]) -> Lines:
        """utt2voices, for copies that were made with these sounds."""
        inherited = {}
        if "utt2voices" in self._carried_names:
            voices = listed_voices(self._source)
            inherited = {row.id: b" ".join(voices.get(row.original, ())) for row in self._rows}
        return voices_table(self._rows, sounds, inherited)

    def _carried(self, name: str) -> Lines:
        originals = {row.id: row.original for row in self._rows}
        owners = {row.id: row.speaker for row in self._rows}
        speakers = {row.speaker: owners[row.original] for row in self._rows}
        return carried_table(self._source, name, originals, speakers)

    def _made(self, name: str) -> Lines:
        match name:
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
                skipped = skipped_rows(self._shards, self._data_dir)
                return {row.id: b" ".join([row.reason, row.detail]).strip() for row in skipped}
        return {row.id: getattr(row, _COLUMNS[name]) for row in self._rows}

    def _recordings(self) -> Lines:
        lines = {}
        for shard, rows in zip(self._shards, self.indexes, strict=True):
            listed = load_entry_rows(shard, self._data_dir)
            recordings = {each.id: each.origin or each.recording for each in listed}
            lines.update({row.id: recordings[row.original] for row in rows})
        return lines
