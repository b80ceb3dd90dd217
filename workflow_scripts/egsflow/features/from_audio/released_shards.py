"""Telling the shards that release 4fa4e29 computed rightly from those that it did not.

It had another decoder, took the first channel unasked, and ignored sides and Lhotse's durations
and rates. Mostly that changed nothing, and a shard's index has recorded enough to tell.
"""

import logging
import re
from collections import Counter
from functools import cached_property
from pathlib import Path

from egsflow.audio.augment.sounds import ListedSound
from egsflow.audio.decoding.channels import DifferentSpeechError, speech_channel
from egsflow.audio.decoding.decode import open_sound, read_channels
from egsflow.audio.decoding.upgrade import is_decoded_anew
from egsflow.audio.listing.entries import Entry
from egsflow.audio.spans import declared_samples, narrowest_rate
from egsflow.errors import EgsflowError
from egsflow.features.index import BAD, Note, Skipped, Written
from egsflow.features.plan import AudioPlan
from egsflow.features.shards import Shard
from egsflow.store import migration
from egsflow.store.bundles import load_rows
from egsflow.wording import counted

logger = logging.getLogger("egsflow")
_RESAMPLED = re.compile(rb"resampled from (\d+) ")
_TOOK_A_CHANNEL = re.compile(rb"took channel \d+ of \d+")


def without_new_fields(entries: list[Entry]) -> list[Entry]:
    return [entry._replace(side=b"", duration=b"", rate=b"", resampling=b"") for entry in entries]


class ReleasedShards:
    """`plan` is the new one."""

    def __init__(self, plan: AudioPlan, sounds: list[ListedSound], data_dir: Path) -> None:
        self._plan = plan
        self._sounds = sounds
        self._data_dir = data_dir
        self._has_been_vetted = migration.has_present_feature_plan(data_dir)
        self._outdated = Counter[str]()

    def _is_released(self, shard: Shard) -> bool:
        return migration.is_first_version(self._data_dir / shard.index)

    def _notes(self, shard: Shard) -> list[bytes]:
        return [note.text for note in load_rows(self._data_dir / shard.index, "notes", Note)]

    def ignored_nothing(self, shard: Shard, entries: list[Entry]) -> bool:
        """Whether the fields of `entries` that the release did not know make no difference."""
        if not self._is_released(shard):
            return False
        rate = self._plan.options.rate
        index = self._data_dir / shard.index
        notes = self._notes(shard)
        skipped = load_rows(index, "skipped", Skipped)
        seconds = {row.id: float(row.seconds) for row in load_rows(index, "written", Written)}
        has_sides = any(entry.side for entry in entries)
        is_right = (
            not (has_sides and any(map(_TOOK_A_CHANNEL.fullmatch, notes)))
            and _has_right_rates(entries, notes, rate)
            and _has_right_lengths(entries, seconds, rate)
            and all(row.reason != BAD for row in skipped if b"no channel" in row.detail)
        )
        if not is_right:
            self._outdated["it ignored a side, a rate or a duration"] += 1
        return is_right

    def decoded_rightly(self, shard: Shard, entries: list[Entry]) -> bool:
        options = self._plan.options
        if self._has_been_vetted or not self._is_released(shard):
            return True
        sources = {entry.source for entry in entries}
        is_unasked = options.channel < 0 and any(map(_TOOK_A_CHANNEL.fullmatch, self._notes(shard)))
        if is_unasked and not all(map(self._has_speech_first, sources)):
            cause = "it took the first of several channels, whichever had the speech"
        elif any(is_decoded_anew(source, self._plan.launch_dir) for source in sources):
            cause = "its decoder could misread such compressed audio"
        elif any(entry.copies for entry in entries) and self._has_sounds_decoded_anew:
            cause = "its decoder could misread the compressed sounds of the copies"
        else:
            return True
        self._outdated[cause] += 1
        return False

    def _has_speech_first(self, source: bytes) -> bool:
        try:
            with open_sound(source, self._plan.launch_dir) as sound:
                if sound.channels == 1:
                    return True
                channels = read_channels(sound, range(sound.channels), sound.rate)
            return speech_channel(channels, sound.rate) == 0
        except DifferentSpeechError:
            return False
        except EgsflowError:
            return True  # It gave no features.

    @cached_property
    def _has_sounds_decoded_anew(self) -> bool:
        return any(is_decoded_anew(each.source, self._plan.launch_dir) for each in self._sounds)

    def say_what_is_outdated(self) -> None:
        for cause, count in self._outdated.items():
            logger.warning(
                "features of an earlier release are outdated, and are recomputed (%s): %s",
                counted(count, "shard"),
                cause,
            )


def _has_right_rates(entries: list[Entry], notes: list[bytes], rate: int) -> bool:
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
