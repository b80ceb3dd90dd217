"""Listings of audio for tests, and the samples that egsflow takes from them."""

import json
from pathlib import Path

import numpy as np

from egsflow.features.results import Results
from egsflow.features.utterances import UtteranceCutter
from support.audio import feature_stage, speech, write_sound
from support.corpora import write_table


def kaldi_dir(folder="kaldi", **tables):
    Path(folder).mkdir(exist_ok=True)
    for name, table in tables.items():
        write_table(f"{folder}/{name.replace('_scp', '.scp')}", table)
    return folder


def write_lines(path, items):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text("".join(json.dumps(item) + "\n" for item in items))
    return path


def voice(speaker=0):
    """Just 1.5 s."""
    return speech(speaker, seconds=2)[:24000]


def write_call(path="call.wav"):
    """Two speakers, each on a channel."""
    return write_sound(path, np.column_stack([voice(0), voice(1)]))


def listed(audio, **settings):
    """The planned entries, by id."""
    stage = feature_stage(audio, **settings)
    return {entry.id.decode(): entry for own in stage.entries.values() for entry in own}


def samples_of(audio, **settings):
    """Those that the features are computed from, by id."""
    stage = feature_stage(audio, **settings)
    cutter = UtteranceCutter(stage.plan, stage.plan.options, stage.directory)
    results = Results(stage.plan.settings)
    samples = {
        utterance.row.id.decode(): utterance.samples[:]
        for own in stage.entries.values()
        for entry in own
        for utterance in cutter.utterances([entry], results)
    }
    assert not results.skipped
    return samples


def shard_times(data="data"):
    times = {ark.name: ark.stat().st_mtime_ns for ark in Path(data).glob("shards/*.ark")}
    assert times
    return times
