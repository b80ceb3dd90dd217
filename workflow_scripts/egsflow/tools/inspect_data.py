"""What a data directory holds."""

import os
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from egsflow.corpus.data_dir import frame_seconds, read_data_dir
from egsflow.corpus.feature_pipes import PipeCache
from egsflow.corpus.own_shards import require_sound_shards
from egsflow.corpus.probe import SPOT_CHECKS, probe_features
from egsflow.corpus.utterance_table import UtteranceReader
from egsflow.kaldi.io.locations import is_pipe
from egsflow.kaldi.matrix.features import FeatureFiles


def _spread(values: np.ndarray) -> dict[str, int]:
    return {"min": int(values.min()), "median": int(np.median(values)), "max": int(values.max())}


def inspect_data_dir(data_dir: Path) -> dict[str, Any]:
    """The stored forms are those of an evenly spaced sample."""
    data = read_data_dir(data_dir, os.getcwd())
    files = FeatureFiles()
    table = data.utterances
    require_sound_shards(table.sources, data_dir)
    with tempfile.TemporaryDirectory() as scratch:
        dim = probe_features(data, PipeCache(Path(scratch)), os.getcwd(), os.cpu_count() or 1)
        reader = UtteranceReader(table, PipeCache(Path(scratch)), files)
    forms: Counter[str] = Counter()
    for row in range(0, len(table), len(table) // SPOT_CHECKS + 1):
        source = table.sources[table.source_numbers[row]]
        form = "pipe" if is_pipe(source) else files.stored_form(reader.location(row))
        forms[form] += 1
    frames = int(table.frames.sum(dtype=np.int64))
    return {
        "kind": "data directory",
        "speakers": len(data.speakers),
        "utterances": len(table),
        "frames": frames,
        "hours": round(frames * frame_seconds(data_dir) / 3600, 3),
        "frames_per_utterance": _spread(table.frames),
        "utterances_per_speaker": _spread(np.bincount(table.labels)),
        "dimension": dim,
        "stored_as": [form for form, _ in forms.most_common()],
    }


def describe_data_dir(facts: dict[str, Any]) -> str:
    def text(value: Any) -> str:
        if isinstance(value, dict):
            return ", ".join(f"{name} {number}" for name, number in value.items())
        return ", ".join(value) if isinstance(value, list) else str(value)

    return "\n".join(f"{name.replace('_', ' ')}: {text(value)}" for name, value in facts.items())
