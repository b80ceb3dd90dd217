"""Telling the shards that release 4fa4e29 computed rightly from those that it did not.

It ignored sides, and Lhotse's durations and rates. Most of them change nothing: the pipe has
picked the side, or the file is as long as is declared. Only decoding would show that, but a
shard's index has recorded enough. A shard whose index clears it keeps its digest, and so stays.
"""

import re
from contextlib import suppress
from pathlib import Path

import numpy as np

from egsflow.audio.listing import SIDES, Entry
from egsflow.errors import EgsflowError
from egsflow.features.index import BAD, Note, Skipped, Written
from egsflow.features.plan import load_feature_plan
from egsflow.features.shards import Shard, make_shard
from egsflow.features.signal.options import FeatureOptions
from egsflow.features.spans import FITTED, declared_samples, narrowest_rate
from egsflow.store.bundles import load_rows

_RESAMPLED = re.compile(rb"resampled from (\d+) ")


def _without_declarations(entry: Entry) -> Entry:
    return entry._replace(side=b"", duration=b"", rate=b"", resampling=b"", origin=b"")


class EarlierShards:
    def __init__(self, data_dir: Path, options: FeatureOptions | None) -> None:
        self._data_dir = data_dir
        self._options = options
        self._digests: dict[str, str] = {}
        with suppress(EgsflowError, OSError):
            self._digests = {each.name: each.digest for each in load_feature_plan(data_dir).shards}

    def kept_or_new(self, shard: Shard, entries: list[Entry], stamps: np.ndarray) -> Shard:
        """`shard` is that of `entries`."""
        earlier = self._digests.get(shard.name)
        if earlier in (None, shard.digest) or not self._options:
            return shard
        bare_entries = list(map(_without_declarations, entries))
        copies = shard.num_utterances - len(entries)
        bare = make_shard(bare_entries, stamps, copies, shard.seconds)
        with suppress(EgsflowError):
            if bare.digest == earlier and self._is_right(bare, entries, self._options):
                return bare
        return shard

    def _is_right(self, shard: Shard, entries: list[Entry], options: FeatureOptions) -> bool:
        index = self._data_dir / shard.index
        notes = [note.text for note in load_rows(index, "notes", Note)]
        skipped = load_rows(index, "skipped", Skipped)
        seconds = {row.id: float(row.seconds) for row in load_rows(index, "written", Written)}
        return (
            _has_right_sides(entries, notes, max(options.channel, 0))
            and _has_right_rates(entries, notes, options.rate)
            and _has_right_lengths(entries, seconds, options.rate)
            and FITTED.encode() not in notes
            and all(row.reason != BAD for row in skipped if b"no channel" in row.detail)
        )


def _has_right_sides(entries: list[Entry], notes: list[bytes], default: int) -> bool:
    if any(note.startswith(b"took the side") for note in notes):
        return False
    has_several_channels = any(note.startswith(b"took channel") for note in notes)
    sides = {SIDES.get(entry.side) for entry in entries if entry.side and not entry.channel}
    return not has_several_channels or sides <= {default}


def _has_right_rates(entries: list[Entry], notes: list[bytes], rate: int) -> bool:
    if any(b" by way of " in note for note in notes):
        return False
    found = {int(match[1]) for match in map(_RESAMPLED.match, notes) if match}
    declared = {int(entry.rate) for entry in entries if entry.rate}
    if declared and declared - {rate} != found:
        return False
    return not any(narrowest_rate(entry, int(entry.rate or rate), rate) for entry in entries)


def _has_right_lengths(entries: list[Entry], seconds: dict[bytes, float], rate: int) -> bool:
    for entry in entries:
        if entry.duration and entry.id in seconds:
            wanted = declared_samples(entry, rate)
            missing = len(wanted) - round(seconds[entry.id] * rate)
            # A segment may run past the declared end, as far as the file does.
            if missing > 1 or (missing < -1 and not entry.part):
                return False
    return True
