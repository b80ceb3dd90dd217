"""Which utterances a sweep holds, and in which order."""

import numpy as np
from numpy.typing import NDArray

from egsflow.compute.array_types import Numbers
from egsflow.compute.randomness import SeededRandom
from egsflow.minibatch.sources.shares import Shares, Weights, draw_evenly, shuffled_within
from egsflow.minibatch.sources.speaker_groups import SpeakerGroups, spaced_order

Sweep = tuple[Numbers, Numbers]
"""The utterances of each group; and the groups that the sweep takes, in its order."""


class SingleSweeps:
    """Each utterance is a group of its own."""

    def __init__(self, num_utterances: int, shares: Shares | None) -> None:
        self.num_groups = num_utterances
        self._shares = shares

    def draw(self, random: SeededRandom) -> Sweep:
        members = np.arange(self.num_groups)[:, None]
        order = random.permutation(self.num_groups)
        if shares := self._shares:
            taken = draw_evenly(shares.of_utterances(), shares.cells, self.num_groups, random)
            order = taken[order]
        return members, order

    def expected_uses(self) -> Weights:
        """Of each utterance, in one sweep."""
        if self._shares:
            return self._shares.of_utterances() * self.num_groups
        return np.ones(self.num_groups)


class GroupedSweeps:
    """Groups of `size` utterances of one speaker. With shares, a group stays within one cell."""

    def __init__(
        self,
        speakers: NDArray[np.int32],
        recordings: NDArray[np.int32],
        size: int,
        shares: Shares | None,
    ) -> None:
        self._shares = shares
        # A pile is the utterances from which a group may be dealt.
        keys = speakers.astype(np.int64) << 32 | (shares.cells if shares else 0)
        keys, piles = np.unique(keys, return_inverse=True)
        self._piles = piles.astype(np.int32)
        self._groups = SpeakerGroups(self._piles, recordings, size)
        self._speakers = np.repeat(keys >> 32, self._groups.counts)
        self._cells = np.repeat(keys & 0xFFFFFFFF, self._groups.counts)
        self.groups_per_speaker = _counts_of_those_present(self._speakers)
        self.num_groups = -(-len(speakers) // size) if shares else len(self._speakers)

    def draw(self, random: SeededRandom) -> Sweep:
        members = self._groups.deal(random)
        if not self._shares:
            return members, spaced_order(self.groups_per_speaker, random)
        counts = self._groups.counts
        weights = np.repeat(self._shares_of_piles(self._shares) / counts, counts)
        taken = draw_evenly(weights, self._cells, self.num_groups, random)
        taken = shuffled_within(taken, self._speakers, random)
        order = spaced_order(_counts_of_those_present(self._speakers[taken]), random)
        return members, taken[order]

    def expected_uses(self) -> Weights:
        """Of each utterance, in one sweep. Only their sum for each pile is exact."""
        groups = self._groups.counts.astype(np.float64)
        if self._shares:
            groups = self._shares_of_piles(self._shares) * self.num_groups
        uses = self._groups.least_uses_of_rows()
        scales = groups * self._groups.size / np.bincount(self._piles, uses)
        return np.asarray(uses * scales[self._piles])

    def _shares_of_piles(self, shares: Shares) -> Weights:
        return np.asarray(np.bincount(self._piles, shares.of_utterances()), np.float64)


def _counts_of_those_present(speakers: Numbers) -> Numbers:
    counts = np.bincount(speakers)
    return np.asarray(counts[counts > 0])
