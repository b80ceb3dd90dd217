"""The tables that say who speaks each utterance and where it is from, whatever the shards hold."""

import re
from collections import defaultdict
from functools import cached_property
from pathlib import Path
from typing import Protocol

from egsflow.audio.augment.sounds import ListedSound
from egsflow.corpus.copies import originals_by_name
from egsflow.corpus.grouping_tables import listed_voices
from egsflow.corpus.side_tables import Lines, carried_table, table_text
from egsflow.errors import EgsflowError
from egsflow.features.duplicates import UNIQ, Duplicates, find_duplicates
from egsflow.features.from_audio.voices import voices_table
from egsflow.features.index import Written
from egsflow.features.listed_tables import StoredColumns
from egsflow.features.outcomes import remarks, skipped_rows
from egsflow.features.shards import Shard, load_entry_rows
from egsflow.store.bundles import load_rows

_COLUMNS = {"utt2spk": "speaker", "utt2num_frames": "frames", "utt2dur": "seconds"}
# A list's columns that are untrue of a copy at another speed.
_LENGTH_TABLE = re.compile(r"utt2(duration|length|seconds|listed_(dur|num_frames|num_samples))")


class TablePlan(Protocol):
    @property
    def shards(self) -> list[Shard]: ...

    @property
    def source(self) -> str: ...

    @property
    def side_tables(self) -> dict[str, str]: ...

    @property
    def listed_tables(self) -> dict[str, str]: ...

    @property
    def tables(self) -> list[str]: ...


class UtteranceTables:
    """Once all shards are written."""

    def __init__(self, plan: TablePlan, data_dir: Path) -> None:
        shards = plan.shards
        self._plan = plan
        self._shards = shards
        self._data_dir = data_dir
        self._source = Path(plan.source)
        self._carried_names = plan.side_tables
        self.indexes = [load_rows(data_dir / each.index, "written", Written) for each in shards]
        """The rows of each shard."""
        self._rows = [row for own in self.indexes for row in own]
        if not self._rows:
            raise EgsflowError("\n  ".join(["no utterance is left", *remarks(shards, data_dir)]))

    def lines(self, name: str) -> Lines:
        if name == "utt2voices":
            return self.voices([])
        if name == UNIQ and self._duplicates.groups:
            uniqs = self._untied(name)
            return self._duplicates.tied(
                {row.id: uniqs.get(row.id) or row.id for row in self._rows}
            )
        if _LENGTH_TABLE.fullmatch(name):
            return self._without_speed_copies(self._untied(name))
        return self._untied(name)

    def unplanned_names(self) -> list[str]:
        """The tables that only the shards' content calls for."""
        if UNIQ in self._plan.tables or not self._duplicates.groups:
            return []
        path = self._data_dir / UNIQ
        # A run has removed any that egsflow wrote.
        if path.exists() and path.read_bytes() != table_text(self.lines(UNIQ)):
            raise EgsflowError(
                f"the audio has duplicates to tie in {path}, but egsflow did not write that file; "
                "move or delete it, and run again"
            )
        return [UNIQ]

    @cached_property
    def _duplicates(self) -> Duplicates:
        return find_duplicates(self._shards, self._data_dir)

    @cached_property
    def _columns(self) -> StoredColumns:
        return StoredColumns(self._data_dir)

    def _untied(self, name: str) -> Lines:
        if name in self._carried_names:
            return self._carried(name)
        if name in self._plan.listed_tables:
            table = self._columns.table(name)
            return {row.id: table[row.original] for row in self._rows if row.original in table}
        return self._made(name)

    def _without_speed_copies(self, lines: Lines) -> Lines:
        """Those are the copies that have a speaker of their own."""
        owners = {row.id: row.speaker for row in self._rows}
        kept = (row.id for row in self._rows if row.speaker == owners[row.original])
        return {key: lines[key] for key in kept if key in lines}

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
