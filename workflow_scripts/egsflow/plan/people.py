"""The people behind the speaker ids. Speed perturbation gives a person's copies new ids."""

import numpy as np
from numpy.typing import NDArray

from egsflow.corpus.arrays import factorize
from egsflow.corpus.data_dir import DataDir
from egsflow.corpus.label_tables import without_speed
from egsflow.corpus.recordings import joined_by

Mask = NDArray[np.bool_]
Integers = NDArray[np.integer]


def people_of(data: DataDir, recordings: Integers, by_name: bool) -> Integers:
    """For each speaker id, the first of those linked to it by shared recordings.

    With `by_name`, `sp0.9-S` is linked to `S` even if they share none.
    """
    speaker_numbers = data.utterances.labels
    links = [recordings]
    if by_name:
        _, stems = factorize(list(map(without_speed, data.speakers)))
        links.append(stems[speaker_numbers])
    people = np.arange(len(data.speakers))
    people[speaker_numbers] = joined_by(speaker_numbers, links)
    return people
