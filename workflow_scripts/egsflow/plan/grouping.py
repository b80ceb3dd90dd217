"""Which utterances belong together, by the tables and, if the settings allow, by their names."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from egsflow.corpus.arrays import Strings
from egsflow.corpus.copies import namesakes_of_equal_length, originals_by_name
from egsflow.corpus.data_dir import DataDir
from egsflow.corpus.grouping_tables import listed_recordings
from egsflow.corpus.recordings import joined_by, recording_numbers, renumbered
from egsflow.plan.settings import Settings


@dataclass(frozen=True)
class Grouping:
    originals: Strings | None
    """Each utterance's original, if there are copies."""
    recordings: NDArray[np.int32]
    """A number for each utterance, which those of one recording share."""
    notes: list[str]


def group_utterances(data: DataDir, settings: Settings) -> Grouping:
    ids = data.utterances.ids.tolist()
    originals = data.originals
    notes = []
    if originals is not None:
        notes.append("utt2uniq keeps copies together")
    elif settings.group_copies:
        originals = originals_by_name(ids)
        if originals is not None:
            notes.append("group_copies keeps copies together, by their names")
    labels = data.utterances.labels
    stems = None if originals is None else originals.tolist()
    recordings = recording_numbers(ids, labels, stems, listed_recordings(data.path))
    if settings.group_copies:  # A table may know only some of the copies.
        links = namesakes_of_equal_length(stems or ids, labels, data.utterances.frames)
        if links is not None:
            recordings = renumbered(joined_by(recordings, [links]))
            notes.append("group_copies keeps copies together, by their names and lengths")
    return Grouping(originals, recordings, notes)
