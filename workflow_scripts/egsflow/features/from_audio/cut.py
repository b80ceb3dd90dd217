"""The third step: from a version of a channel to its utterances."""

from collections.abc import Iterator
from typing import NamedTuple

from egsflow.audio.listing.entries import Entry
from egsflow.compute.spool import Joined, Sliceable
from egsflow.features.from_audio.copy import Version
from egsflow.features.index import Written


class Utterance(NamedTuple):
    row: Written
    samples: Sliceable
    entry: Entry
    kind: str
    """Of copy, or nothing for an original."""


def cut(version: Version, rate: int) -> Iterator[Utterance]:
    for entry, row, ranges in version.parts:
        samples = Joined(version.samples, ranges)
        seconds = b"%.10g" % (len(samples) / rate)
        start = b"%.10g" % (ranges[0].start / rate)
        yield Utterance(row._replace(seconds=seconds, start=start), samples, entry, version.kind)
