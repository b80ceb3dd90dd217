"""Whose each side of a trial is, which the intervals need and a list of trials does not say."""

import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from egsflow.corpus.arrays import factorize
from egsflow.corpus.recordings import renumbered

_SEPARATOR = re.compile(rb"[-/_]")
_MOST_SEPARATORS = 8
GUESSED = "told apart by the target trials alone"


@dataclass(frozen=True)
class TrialSpeakers:
    names: list[bytes]
    sides: NDArray[np.int32]
    """For each trial, two indexes in `names`."""
    origin: str
    """How they are known, in words."""


def trial_speakers(
    ids: list[bytes],
    listed: list[bytes] | None,
    pairs: NDArray[np.integer],
    is_target: NDArray[np.bool_],
) -> TrialSpeakers:
    """`pairs` are indexes in `ids`, and `listed` has the speaker of each, if a table gives them."""
    origin = "as --data lists them"
    if listed is None:
        listed = _by_prefixes(ids, pairs, is_target)
        origin = "known by how the ids start" if listed else GUESSED
    names, numbers = factorize(listed or ids)
    # Whatever a table says, the two sides of a target trial are one person.
    people = _joined(numbers[pairs[is_target]], len(names))
    first_names = np.unique(people, return_index=True)[1]
    return TrialSpeakers([names[index] for index in first_names], people[numbers][pairs], origin)


def _by_prefixes(
    ids: list[bytes], pairs: NDArray[np.integer], is_target: NDArray[np.bool_]
) -> list[bytes] | None:
    """Ids start with their speaker as a rule. That is taken only if every label agrees."""
    ends = [[mark.start() for mark in _SEPARATOR.finditer(each)] + [len(each)] for each in ids]
    for depth in range(_MOST_SEPARATORS):
        prefixes = [
            each[: own[min(depth, len(own) - 1)]] for each, own in zip(ids, ends, strict=True)
        ]
        sides = factorize(prefixes)[1][pairs]
        if np.array_equal(sides[:, 0] == sides[:, 1], is_target):
            return prefixes
    return None


def _joined(links: NDArray[np.int32], count: int) -> NDArray[np.int32]:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(len(links), bool), tuple(links.T)), shape=(count, count))
    return renumbered(connected_components(graph, directed=False)[1])
