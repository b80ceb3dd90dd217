"""Who takes part in training, and under which label."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from egsflow.corpus.arrays import factorize
from egsflow.corpus.copies import CLEAN, kinds_of_copy
from egsflow.corpus.data_dir import DataDir
from egsflow.corpus.tables import fault, read_text_table, whole_numbers
from egsflow.corpus.utterances import Utterances
from egsflow.errors import EgsflowError
from egsflow.plan.heldout import HeldOut
from egsflow.plan.settings import Settings
from egsflow.randomness import Purpose, hash_ranks
from egsflow.wording import counted, first_few

Mask = NDArray[np.bool_]
Integers = NDArray[np.integer]


@dataclass
class Selection:
    utterances: Utterances
    speakers: list[bytes]
    """By label."""
    recordings: list[bytes] | None
    """Each utterance's value in utt2uniq."""
    held_out: HeldOut | None
    removed: bytes
    """Lines of `utterance speaker reason`."""


class Selector:
    """Applies the filters in the order of Kaldi's recipes, then holds speakers out."""

    def __init__(
        self, data: DataDir, settings: Settings, notes: list[str], warnings: list[str]
    ) -> None:
        self._data, self._settings, self._notes, self._warnings = data, settings, notes, warnings
        self._labels = data.utterances.labels
        self._is_kept = np.ones(len(self._labels), bool)
        self._removed: list[bytes] = []

    def select(self) -> Selection:
        data, settings = self._data, self._settings
        label_map = _read_label_map(Path(settings.label_map)) if settings.label_map else None
        if shortest := settings.min_frames_per_utt:
            self._remove(data.utterances.frames < shortest, "min_frames_per_utt", shortest)
        if fewest := settings.min_utts_per_speaker:
            self._remove((self._counts() < fewest)[self._labels], "min_utts_per_speaker", fewest)
        held_out = self._hold_out(label_map) if settings.num_heldout_speakers else None

        rows = np.flatnonzero(self._is_kept)
        utterances = data.utterances if self._is_kept.all() else data.utterances.take(rows)
        present = np.flatnonzero(self._counts())
        speakers = [data.speakers[label] for label in present]
        new_labels = np.zeros(len(data.speakers), np.int32)
        new_labels[present] = (
            np.arange(len(present)) if label_map is None else self._mapped(speakers, label_map)
        )
        return Selection(
            replace(utterances, labels=new_labels[utterances.labels]),
            speakers if label_map is None else sorted(label_map, key=label_map.__getitem__),
            None if data.recordings is None else data.recordings[rows].tolist(),
            held_out,
            b"".join(self._removed),
        )

    def _counts(self) -> NDArray[np.int64]:
        return np.bincount(self._labels[self._is_kept], minlength=len(self._data.speakers))

    def _remove(self, is_unwanted: Mask, setting: str, value: int, what: str = "") -> None:
        data, rows = self._data, np.flatnonzero(is_unwanted & self._is_kept)
        speakers_before = np.count_nonzero(self._counts())
        self._is_kept[rows] = False
        if not self._is_kept.any():
            raise EgsflowError(f"{setting} ({value}) leaves nothing to train on; lower it")
        lost = int(speakers_before - np.count_nonzero(self._counts()))
        self._notes.append(
            f"{setting} {value} removes {counted(len(rows), 'utterance')}{what} "
            f"and {counted(lost, 'speaker')}"
        )
        for utterance, label in zip(
            data.utterances.ids[rows], self._labels[rows].tolist(), strict=True
        ):
            self._removed.append(
                b"%b %b %b\n" % (utterance, data.speakers[label], setting.encode())
            )

    def _hold_out(self, label_map: dict[bytes, int] | None) -> HeldOut:
        data, wanted = self._data, self._settings.num_heldout_speakers
        ids = data.utterances.ids
        recordings = (
            np.arange(len(ids))
            if data.recordings is None
            else factorize(data.recordings.tolist())[1]
        )
        people = _people(self._labels, recordings)
        is_usable = self._clean_ones() & self._is_kept
        chosen = self._choose_speakers(is_usable, recordings, people, label_map or {})
        rows = np.flatnonzero(np.isin(self._labels, chosen) & is_usable)
        self._is_kept[rows] = False
        self._notes.append(
            f"num_heldout_speakers {wanted} puts {counted(len(rows), 'utterance')} in heldout/"
        )
        is_copy = np.isin(people, people[chosen])[self._labels] & self._is_kept
        if is_copy.any() or not self._is_kept.any():
            self._remove(is_copy, "num_heldout_speakers", wanted, " (copies of held-out speech)")
        utterances = data.utterances.take(rows)
        utterances.labels = np.searchsorted(chosen, utterances.labels).astype(np.int32)
        own_recordings = [] if data.recordings is None else data.recordings[rows].tolist()
        return HeldOut(utterances, [data.speakers[label] for label in chosen], own_recordings)

    def _clean_ones(self) -> Mask:
        data = self._data
        if data.recordings is not None:
            kinds, numbers = kinds_of_copy(data.utterances.ids.tolist(), data.recordings.tolist())
            if CLEAN in kinds:
                return np.asarray(numbers == kinds.index(CLEAN))
            self._warnings.append("every utterance is an augmented copy, so heldout/ has copies")
        return np.ones_like(self._is_kept)

    def _choose_speakers(
        self, is_usable: Mask, recordings: Integers, people: Integers, label_map: dict[bytes, int]
    ) -> NDArray[np.int64]:
        """By a seeded hash of the id, among those with two recordings for a target trial."""
        data, wanted = self._data, self._settings.num_heldout_speakers
        speakers, labels, recordings = data.speakers, self._labels[is_usable], recordings[is_usable]
        any_one = np.zeros(len(speakers), np.int64)
        any_one[labels] = recordings
        eligible = np.unique(labels[recordings != any_one[labels]])
        if data.recordings is not None:
            # One id stands for each person: if it can be, the one with the original recordings.
            originals = self._labels[data.recordings == data.utterances.ids]
            eligible = eligible[np.argsort(~np.isin(eligible, originals), kind="stable")]
            eligible = eligible[np.unique(people[eligible], return_index=True)[1]]
        if len(eligible) < wanted:
            raise EgsflowError(
                f"num_heldout_speakers is {wanted}, but only {len(eligible):,} have the two "
                "recordings that a target trial needs; lower it"
            )
        names = [speakers[label] for label in eligible]
        ranks = hash_ranks(names, self._settings.seed, Purpose.HELD_OUT_SPEAKERS)
        indexes = np.lexsort((ranks, np.array([name in label_map for name in names])))[:wanted]
        if known := [names[index] for index in indexes if names[index] in label_map]:
            self._warnings.append(
                f"label_map has held-out speakers, which a model may know: {first_few(known)}"
            )
        return np.sort(eligible[indexes]).astype(np.int64)

    def _mapped(self, speakers: list[bytes], label_map: dict[bytes, int]) -> list[int]:
        path = self._settings.label_map
        if unknown := [speaker for speaker in speakers if speaker not in label_map]:
            raise EgsflowError(
                f"label_map: {path} lacks {counted(len(unknown), 'speaker')}: "
                f"{first_few(unknown)}; add them with the labels from {len(label_map)} on"
            )
        self._notes.append(
            f"label_map {path} has {counted(len(label_map), 'label')}, "
            f"{len(label_map) - len(speakers):,} of them without utterances"
        )
        return [label_map[speaker] for speaker in speakers]


def _people(labels: Integers, recordings: Integers) -> Integers:
    """For each speaker id, the first of those linked to it by shared recordings.

    Speed perturbation gives a person's copies new speaker ids.
    """
    people, linked = np.empty(0, np.int64), np.arange(labels.max() + 1)
    while not np.array_equal(people, linked):
        people, owners = linked.copy(), np.full(recordings.max() + 1, len(linked))
        np.minimum.at(owners, recordings, people[labels])
        np.minimum.at(linked, labels, owners[recordings])
    return people


def _read_label_map(path: Path) -> dict[bytes, int]:
    table = read_text_table(path)
    labels = whole_numbers(table)
    is_bad = labels >= len(labels)
    is_bad[~is_bad] = np.bincount(labels[~is_bad])[labels[~is_bad]] > 1
    if is_bad.any():
        bad = [table.keys[row] for row in np.flatnonzero(is_bad)]
        fix = f"label_map must give each of 0 to {len(labels) - 1} to one speaker"
        raise fault(path, bad, "a label is shared or leaves a gap", fix)
    return dict(zip(table.keys, labels.tolist(), strict=True))
