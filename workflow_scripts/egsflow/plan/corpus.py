"""The checked and split data directory, as jobs read it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from egsflow.plan import layout
from egsflow.plan.arrays import load_arrays, pack_strings, save_arrays, unpack_strings
from egsflow.plan.sources import require_unchanged
from egsflow.plan.utterances import Utterances, unpack_sources


@dataclass
class Corpus:
    utterances: Utterances
    speakers: list[bytes]
    rows: dict[str, NDArray[np.int64]]
    """The rising rows of each archive set."""


def save_corpus(corpus: Corpus, egs_dir: Path) -> None:
    arrays = corpus.utterances.to_arrays() | {"speakers": pack_strings(corpus.speakers)}
    save_arrays(egs_dir / layout.CORPUS, arrays | corpus.rows)


def load_corpus(egs_dir: Path) -> Corpus:
    arrays = load_arrays(egs_dir / layout.CORPUS)
    rows = {name: arrays[name] for name in layout.SETS}
    return Corpus(Utterances.from_arrays(arrays), unpack_strings(arrays["speakers"]), rows)


def require_unchanged_features(egs_dir: Path) -> None:
    arrays = load_arrays(egs_dir / layout.CORPUS, ["sources", "stamps"])
    require_unchanged(zip(unpack_sources(arrays), arrays["stamps"].tolist(), strict=True))
