"""Why egs that an earlier release planned cannot be kept."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from egsflow.corpus.arrays import Rows, Strings
from egsflow.corpus.data_dir import DataDir
from egsflow.corpus.grouping_tables import copies_with_voices
from egsflow.errors import EgsflowError
from egsflow.plan.heldout import HELD_OUT
from egsflow.plan.sets import TRAIN, VALID
from egsflow.plan.split_corpus import CORPUS, load_corpus
from egsflow.store import schemas
from egsflow.store.bundles import load_arrays
from egsflow.wording import counted


def earlier_leak(egs_dir: Path, data: DataDir, recordings: NDArray[np.int32]) -> str | None:
    """In words, if the directory has one. `recordings` are those of `data`."""
    try:
        if load_arrays(egs_dir / CORPUS, schemas.CORPUS, ["recording_numbers"]):
            return None
        stored = load_corpus(egs_dir)
    except EgsflowError:
        return None
    ids = data.utterances.ids
    train = _rows_of(stored.utterances.ids[stored.rows[TRAIN.name]], ids)
    valid = _rows_of(stored.utterances.ids[stored.rows[VALID.name]], ids)
    leaks = []
    shared = int(np.isin(recordings[valid], recordings[train]).sum())
    if shared:
        leaks.append(f"{counted(shared, 'validation utterance')} shared a recording with training")
    if stored.held_out:
        held_out = set(stored.held_out.speakers)
        has_voice = copies_with_voices(data.path, data.utterances.ids, held_out)
        heard = int(has_voice[train].sum())
        if heard:
            leaks.append(f"the babble of {heard:,} training copies held a held-out speaker's voice")
        own = recordings[_rows_of(stored.held_out.utterances.ids, ids)]
        if len(np.unique(own)) < len(own):
            leaks.append(f"{HELD_OUT}/trials could pair utterances of one recording")
    if not leaks:
        return None
    return "the earlier plan had a leak: " + ", and ".join(leaks)


def _rows_of(wanted: Strings, ids: Strings) -> Rows:
    """Of those that are still there."""
    return np.flatnonzero(np.fromiter(map(set(wanted).__contains__, ids), bool))
