"""A sweep as groups of one speaker's utterances, ordered so that neighbours differ in speaker.

The order cannot depend on the batch size, or a resumed sweep would repeat and skip utterances.
So each speaker's groups are spaced evenly over the sweep, which serves the widest batches.
"""

import numpy as np
from numpy.typing import NDArray

from egsflow.compute.randomness import SeededRandom

Numbers = NDArray[np.int64]
# Spacing beyond this many groups is given up for a random order, so that neighbours vary.
_ENOUGH_SPACING = 1024


def _firsts(counts: Numbers) -> Numbers:
    return np.cumsum(counts) - counts


def _ordinals(counts: Numbers) -> Numbers:
    """For runs of these lengths, each item's index in its run."""
    return np.arange(counts.sum()) - np.repeat(_firsts(counts), counts)


class SpeakerGroups:
    """A group has `size` different recordings, or all that its speaker has.

    Where a speaker's utterances do not come out even, some are used twice.
    """

    def __init__(self, labels: NDArray[np.int32], recordings: NDArray[np.int32], size: int) -> None:
        self.size, self._labels = size, labels
        pairs = labels.astype(np.int64) << 32 | recordings
        pairs, self._recordings, self._uses = np.unique(
            pairs, return_inverse=True, return_counts=True
        )
        self.speakers, self._owners, variety = np.unique(
            pairs >> 32, return_inverse=True, return_counts=True
        )
        self._starts, self._is_varied = _firsts(variety), variety >= size
        # A recording serves each group at most once or, if there are too few, at least once.
        self.counts = np.maximum.reduceat(self._uses, self._starts) * self._is_varied
        """Of groups, for each of `speakers`."""
        while (self.counts < (needed := -(-self._sums(self._least_uses()) // size))).any():
            self.counts = np.maximum(self.counts, needed)

    def _sums(self, values: Numbers) -> Numbers:
        return np.asarray(np.add.reduceat(values, self._starts))

    def _least_uses(self) -> Numbers:
        return np.asarray(np.maximum(self._uses, (self.counts * ~self._is_varied)[self._owners]))

    def draw(self, random: SeededRandom) -> tuple[Numbers, Numbers]:
        """The rows of each group, speaker by speaker; and the groups' order in the sweep."""
        return self._deal(random), self._spaced_order(random)

    def _deal(self, random: SeededRandom) -> Numbers:
        """A speaker's recordings are dealt to its groups in turn, as cards are.

        With utterances A A B B C and groups of two, there are three, so one more card is needed.
        A A A B B C then gives AB, AB and AC.
        """
        owners, counts = self._owners, self.counts
        order = np.lexsort((random.raw(len(owners)), owners))
        least = self._least_uses()[order]
        spare = (counts * self.size - self._sums(least))[owners]
        room = np.where(self._is_varied[owners], counts[owners] - least, spare)
        room_before = _firsts(room) - _firsts(room)[self._starts][owners]
        uses = least + np.clip(spare - room_before, 0, room)

        shuffled = np.lexsort((random.raw(len(self._labels)), self._recordings))
        dealt = np.repeat(order, uses)
        takes = _ordinals(uses) * self._uses[dealt] // np.repeat(uses, uses)
        cards = shuffled[_firsts(self._uses)[dealt] + takes]
        firsts = np.repeat(_firsts(counts) * self.size, counts) + _ordinals(counts)
        return np.asarray(
            cards[firsts[:, None] + np.outer(np.repeat(counts, counts), range(self.size))]
        )

    def _spaced_order(self, random: SeededRandom) -> Numbers:
        counts = self.counts
        spacing, phases = np.repeat(1 / counts, counts), random.fractions(len(counts))
        slack = np.maximum(spacing - _ENOUGH_SPACING / len(spacing), 0)
        moments = (_ordinals(counts) + np.repeat(phases, counts)) * spacing
        return np.argsort((moments + slack * random.fractions(len(slack))) % 1, kind="stable")

    def stand_ins(self, groups: Numbers, random: SeededRandom) -> Numbers:
        """`groups`, with a group of an absent speaker for each whose speaker came before."""
        firsts = _firsts(self.counts)
        present, kept = np.unique(np.searchsorted(firsts, groups, "right") - 1, return_index=True)
        repeats, groups = np.delete(np.arange(len(groups)), kept), groups.copy()
        absent = np.delete(np.arange(len(firsts)), present)
        absent = absent[random.permutation(len(absent))[: len(repeats)]]
        groups[repeats] = firsts[absent] + random.below(self.counts[absent], len(absent))
        return groups
