"""How often each utterance comes up, where corpora are weighted or classes are balanced."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from egsflow.compute.array_types import Numbers
from egsflow.compute.randomness import SeededRandom
from egsflow.plan.sample import balanced_weights

Weights = NDArray[np.float64]


@dataclass(frozen=True)
class Shares:
    """A cell is the utterances of a corpus or a class, or of both. They come up equally often."""

    cells: Numbers
    """That of each utterance. The cells of a corpus are neighbours."""
    of_cells: Weights
    """They add up to 1."""

    def of_utterances(self) -> Weights:
        return np.asarray((self.of_cells / np.bincount(self.cells))[self.cells])


def shares_of(
    corpus_numbers: NDArray[np.int32],
    corpus_weights: list[float] | None,
    classes: NDArray[np.int32],
    lengths: NDArray[np.integer],
    balance: float | None,
) -> Shares | None:
    """None if every utterance comes up once. The arrays have a row for each utterance."""
    if corpus_weights is None and balance is None:
        return None
    keys = np.zeros(len(classes), np.int64)
    if corpus_weights is not None:
        keys |= corpus_numbers.astype(np.int64) << 32
    if balance is not None:
        keys |= classes
    keys, cells = np.unique(keys, return_inverse=True)
    weights = np.ones(len(keys))
    if balance is not None:
        speech = np.maximum(np.bincount(cells, lengths), 1)
        weights = balanced_weights(speech, balance)

    corpus_of_cell = keys >> 32
    weights /= np.bincount(corpus_of_cell, weights)[corpus_of_cell]
    if corpus_weights is not None:
        weights *= np.array(corpus_weights)[corpus_of_cell] / sum(corpus_weights)
    return Shares(cells, weights)


def shuffled_within(items: Numbers, keys: NDArray[np.integer], random: SeededRandom) -> Numbers:
    """The items by rising `keys[item]`, and at random among equal keys."""
    shuffled = items[random.permutation(len(items))]
    return np.asarray(shuffled[np.argsort(keys[shuffled], kind="stable")])


def draw_evenly(
    weights: Weights, cells: NDArray[np.integer], count: int, random: SeededRandom
) -> Numbers:
    """Each item, and each run of cells, gets its exact share of `count`, rounded at random.

    The items lie end to end, each as long as its weight, and evenly spaced spots pick them.
    """
    order = shuffled_within(np.arange(len(weights)), cells, random)
    limits = np.cumsum(weights[order])
    spots = (np.arange(count) + random.fractions(1)) * (limits[-1] / count)
    return np.asarray(order[np.searchsorted(limits[:-1], spots, side="right")])
