"""The share of each kind of augmented copy in the training data, and in the egs."""

from pathlib import Path

import numpy as np

from egsflow.corpus.copies import CLEAN, kinds_of_copy
from egsflow.plan.chunks import load_corpus_rows
from egsflow.plan.sets import TRAIN
from egsflow.plan.split_corpus import ORIGINALS
from egsflow.plan.store import Plan
from egsflow.store.zips import unpack_strings


def shares_of_kinds(
    plan: Plan, corpus: dict[str, np.ndarray], egs_dir: Path
) -> list[tuple[str, int, int]]:
    """Each kind, with its training utterances and examples. Nothing if all is clean."""
    if ORIGINALS not in corpus:
        return []
    kinds, numbers = kinds_of_copy(unpack_strings(corpus["ids"]), unpack_strings(corpus[ORIGINALS]))
    if kinds == [CLEAN]:
        return []
    utterances = np.bincount(numbers[corpus[TRAIN.name]], minlength=len(kinds))
    examples = np.zeros_like(utterances)
    for archive in plan.archives_of(TRAIN):
        rows, _ = load_corpus_rows(archive, egs_dir)
        examples += np.bincount(numbers[rows], minlength=len(kinds))
    shares = zip(map(bytes.decode, kinds), utterances.tolist(), examples.tolist(), strict=True)
    # The clean ones come first.
    return sorted(shares, key=lambda row: row[0] != CLEAN.decode())
