"""The write_tables step: the shards' indexes become a Kaldi data directory."""

import os
from pathlib import Path

from egsflow.audio.augment.sounds import ListedSound
from egsflow.corpus.side_tables import Lines, table_text
from egsflow.features.from_audio.wav_tables import WavTables
from egsflow.features.plan import SOUNDS, AudioPlan, FeaturePlan
from egsflow.features.utterance_tables import UtteranceTables
from egsflow.store.bundles import load_rows


class Tables:
    """The text of each of the plan's tables, once all shards are computed."""

    def __init__(self, plan: FeaturePlan, data_dir: Path) -> None:
        self._plan = plan
        self._data_dir = data_dir
        self._common = UtteranceTables(plan, data_dir)
        self._wav_tables = None
        if isinstance(plan, AudioPlan):
            self._wav_tables = WavTables(plan, data_dir, self._common.indexes)

    def unplanned_names(self) -> list[str]:
        return self._common.unplanned_names() if self._wav_tables else []

    def text(self, name: str) -> bytes:
        if name == "frame_shift":
            return b"%.10g\n" % self._plan.frame_seconds
        return table_text(self._lines(name))

    def _lines(self, name: str) -> Lines:
        if name == "feats.scp":
            return self._script("ark", "offset")
        if name == "vad.scp":
            return self._script("vad_ark", "vad_offset")
        if name == "utt2voices":
            return self._common.voices(load_rows(self._data_dir / SOUNDS, "sounds", ListedSound))
        if self._wav_tables and self._wav_tables.makes(name):
            return self._wav_tables.lines(name)
        return self._common.lines(name)

    def _script(self, ark: str, offset: str) -> Lines:
        lines = {}
        for shard, rows in zip(self._plan.shards, self._common.indexes, strict=True):
            path = os.fsencode(os.path.realpath(self._data_dir / getattr(shard, ark)))
            lines.update({row.id: b"%b:%b" % (path, getattr(row, offset)) for row in rows})
        return lines
