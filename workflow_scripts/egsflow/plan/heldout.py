"""The speakers that training never sees, as a data directory with verification trials."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from egsflow.kaldi.locations import WHOLE, Location, format_entry
from egsflow.plan import layout
from egsflow.plan.arrays import factorize, pack_strings, rows_by_label, unpack_strings
from egsflow.plan.utterances import Utterances
from egsflow.randomness import Purpose, RandomStream

TRIALS_OF_EACH_KIND = 20_000
# Among more utterances than this, pairs are drawn; listing them all would take too long.
_MOST_TO_LIST = 300

Pairs = NDArray[np.int64]


@dataclass
class HeldOut:
    utterances: Utterances
    speakers: list[bytes]
    recordings: list[bytes]
    """Each utterance's value in utt2uniq; empty without that table."""

    def to_arrays(self) -> dict[str, np.ndarray]:
        names = {
            "speakers": pack_strings(self.speakers),
            "recordings": pack_strings(self.recordings),
        }
        return self.utterances.to_arrays() | names

    @staticmethod
    def from_arrays(arrays: Mapping[str, np.ndarray]) -> "HeldOut":
        speakers, recordings = (unpack_strings(arrays[name]) for name in ("speakers", "recordings"))
        return HeldOut(Utterances.from_arrays(arrays), speakers, recordings)


def heldout_files(held_out: HeldOut) -> list[str]:
    names = ["feats.scp", "utt2spk", "spk2utt", "utt2num_frames", "trials"]
    return [
        f"{layout.HELD_OUT}/{name}" for name in names + ["utt2uniq"] * bool(held_out.recordings)
    ]


def heldout_tables(held_out: HeldOut, seed: int) -> dict[str, list[tuple[bytes, bytes]]]:
    """The (key, value) lines of each file."""
    table, ids = held_out.utterances, held_out.utterances.ids.tolist()
    windows = table.windows.tolist() or [WHOLE] * len(ids)
    sources = [table.sources[number] for number in table.source_numbers]
    own_rows = rows_by_label(table.labels, len(held_out.speakers))
    columns = {
        "feats.scp": map(
            format_entry, map(Location, sources, table.offsets.tolist(), map(tuple, windows))
        ),
        "utt2spk": [held_out.speakers[label] for label in table.labels],
        "utt2num_frames": [b"%d" % frames for frames in table.frames],
        **({"utt2uniq": held_out.recordings} if held_out.recordings else {}),
    }
    tables = {name: list(zip(ids, values, strict=True)) for name, values in columns.items()}
    lists = [b" ".join(table.ids[rows]) for rows in own_rows]
    tables["spk2utt"] = list(zip(held_out.speakers, lists, strict=True))
    tables["trials"] = [
        (
            ids[one],
            ids[other]
            + (b" target" if table.labels[one] == table.labels[other] else b" nontarget"),
        )
        for one, other in _trials(
            held_out, own_rows, RandomStream(seed, Purpose.TRIALS, 0)
        ).tolist()
    ]
    return tables


def _trials(held_out: HeldOut, own_rows: list[NDArray[np.int64]], random: RandomStream) -> Pairs:
    """As many nontarget as target pairs, sorted. None joins two copies of one recording."""
    labels = held_out.utterances.labels
    recordings = factorize(held_out.recordings or held_out.utterances.ids.tolist())[1]

    def pairs_among(rows: NDArray[np.int64], same_speaker: bool, most: int) -> Pairs:
        if len(rows) <= _MOST_TO_LIST:
            pairs = rows[np.column_stack(np.triu_indices(len(rows), 1))]
        else:
            drawn = np.sort(rows[random.below(len(rows), 8 * most + 1000)].reshape(-1, 2))
            pairs = np.unique(drawn, axis=0)
        one, other = pairs.T
        pairs = pairs[
            (recordings[one] != recordings[other])
            & ((labels[one] == labels[other]) == same_speaker)
        ]
        return np.asarray(pairs[random.permutation(len(pairs))[:most]])

    quota = -(-TRIALS_OF_EACH_KIND // len(own_rows))
    targets = np.concatenate([pairs_among(rows, True, quota) for rows in own_rows])
    nontargets = pairs_among(np.arange(len(labels)), False, min(len(targets), TRIALS_OF_EACH_KIND))
    targets = targets[random.permutation(len(targets))[: len(nontargets)]]
    return np.asarray(np.unique(np.concatenate([targets, nontargets]), axis=0))
